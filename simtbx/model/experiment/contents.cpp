#include "simtbx/model/experiment/contents.hpp"

#include "simtbx/model/error.hpp"

#include <algorithm>

namespace exabragg::experiment {
namespace {

/// Matthews's partial specific volume of 0.74 cm³/g.
constexpr double protein_g_per_cm3 = 1.35;
/// An average residue, and the volume in which it and its water weigh 1.2 g/cm³.
constexpr std::string_view residue = "C4.9 H7.8 N1.4 O1.5 S0.04";
constexpr double residue_A3 = 239.3;
constexpr double usual_b_factor_A2 = 20;

} // namespace

Contents::Contents()
    : Contents(atoms_in(residue).value_or(Atoms{}), residue_A3, usual_b_factor_A2, true) {}

Contents::Contents(const Atoms& atoms, double cell_volume_A3, double b_factor_A2, bool has_solvent)
    : b_factor_A2_(std::max(b_factor_A2, 0.0)) {
  detail::require_within("the volume of the contents' cell", cell_volume_A3, 1e-9, 1e18);
  detail::require_within("the contents' B factor", b_factor_A2, -1e6, 1e6);
  for (const auto& [z, count] : atoms) {
    detail::require_within("an atomic number of the contents", z, 1, heaviest_element);
    detail::require_within("a number of atoms of the contents", count, 0, 1e18);
  }
  add_to(ordered_per_A3_, atoms, 1 / cell_volume_A3);
  if (has_solvent) {
    solvent_fraction_ =
        std::max(1 - mass_of(ordered_per_A3_) / daltons_per_A3 / protein_g_per_cm3, 0.0);
  }
  Atoms all = ordered_per_A3_;
  add_to(all, Material(Material::water).atoms_per_A3(), solvent_fraction_);
  material_ = Material(std::move(all));
}

} // namespace exabragg::experiment
