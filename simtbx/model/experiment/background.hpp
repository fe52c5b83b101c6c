// The backgrounds of slabs, of volumes of a material and of a crystal itself, on the absolute
// scale.
#pragma once

#include "simtbx/model/experiment/beam.hpp"
#include "simtbx/model/experiment/contents.hpp"

namespace exabragg::experiment {

struct SlabParameters {
  std::string material = Material::water; ///< As a Material takes it.
  double thickness_mm = 0;                ///< The beam's path through it.
  /// For ice, a ring's full width at half maximum in 1/d; 0.002 by default.
  std::optional<double> ring_width_per_A{};
  std::optional<double> density_g_per_cm3{}; ///< A formula needs it.
  bool compton = true, fluorescence = true;
};

template <> struct Declaration<SlabParameters> {
  static constexpr std::string_view table = "background";
  static void each(auto& p, const auto& key) {
    key("material", p.material);
    key("thickness_mm", p.thickness_mm, Rule{{{0, 1e6}}});
    key("ring_width_per_A", p.ring_width_per_A, Rule{{{1e-4, 0.1}}});
    key("density_g_per_cm3", p.density_g_per_cm3);
    key("compton", p.compton);
    key("fluorescence", p.fluorescence);
  }
};

template <> struct Declaration<Background> {
  static constexpr std::string_view table = "background";
  static void each(auto& p, const auto& key) {
    key("stol_per_A", p.stol_per_A);
    key("amplitudes", p.amplitudes);
    key("molecules", p.molecules);
    key("transmission", p.transmission);
    key("formula", p.formula);
    key("compton", p.compton);
    key("fluorescence", p.fluorescence);
    key("way_out", p.way_out);
  }
};

/// Those of a background's formula, which `key` names, or none. Throws InputError.
Atoms atoms_of(std::string_view key, const std::optional<std::string>& formula);
/// Validates its formulas too.
void check(const Background& background);

/// A slab across the whole beam, whose size sets the number of molecules. Throws InputError.
Background slab(const SlabParameters& parameters, const Beam& beam);

/// The sample's own absorption, by the mean paths through it before and after scattering.
struct Dimming {
  const Material& material; // NOLINT(*-ref-data-members): it is an argument, and never kept.
  double in_mm = 0, out_mm = 0;
};

// These take microseconds, so each frame may have its own. The volume has the beam's whole fluence.
std::vector<Background> backgrounds_of(const Material& material, double volume_um3,
                                       const Dimming& dimming, double energy_eV);
/// A crystal's smooth diffuse scattering: its ordered atoms as independent ones, with their mean B
/// and the added one, and its solvent as water.
std::vector<Background> backgrounds_of(const Contents& contents, double volume_um3,
                                       double added_b_A2, const Dimming& dimming, double energy_eV);

} // namespace exabragg::experiment
