// Matter of a known composition and density, and how it attenuates X-rays. Its atoms act as free
// ones, so an edge has no chemical shift and no fine structure.
#pragma once

#include "simtbx/model/experiment/elements.hpp"
#include "simtbx/model/experiment/formula.hpp"

#include <string>

namespace exabragg::experiment {

inline constexpr double avogadro = 6.02214179e23;
/// One g/cm³, in daltons for each Å³.
inline constexpr double daltons_per_A3 = avogadro * 1e-24;
inline constexpr limits::Range densities_g_per_cm3{1e-12, 30};

/// The parts of μ.
struct Attenuation {
  double photoelectric_per_mm = 0, compton_per_mm = 0, elastic_per_mm = 0;

  [[nodiscard]] double total_per_mm() const {
    return photoelectric_per_mm + compton_per_mm + elastic_per_mm;
  }
};

class Material {
public:
  static constexpr const char* water = "water";
  static constexpr const char* air = "air";
  static constexpr const char* ice = "ice";

  /// `text` is a name such as "Kapton", a formula such as "C3H8O3", or percentages by mass of
  /// those, such as "75% water + 25% glycerol". A formula needs the density, and in a mixture of
  /// names the volumes add. In messages, `prefix` comes before the keys' names. Throws
  /// InputError.
  explicit Material(std::string_view text, std::optional<double> density_g_per_cm3 = {},
                    std::string_view prefix = "background.");
  explicit Material(Atoms atoms_per_A3) : atoms_per_A3_(std::move(atoms_per_A3)) {}

  /// How the list of names spells `name`, if it has it.
  static std::optional<std::string_view> listed(std::string_view name);

  [[nodiscard]] const Atoms& atoms_per_A3() const { return atoms_per_A3_; }
  /// What each name among its parts weighs in a cm³, in grams.
  [[nodiscard]] const std::map<std::string_view, double>& named_parts() const { return parts_; }
  [[nodiscard]] double density_g_per_cm3() const { return mass_of(atoms_per_A3_) / daltons_per_A3; }
  /// Throws InputError outside `energies_with_data_eV`.
  [[nodiscard]] Attenuation attenuation_at(double energy_eV) const;

  bool operator==(const Material&) const = default;

private:
  Atoms atoms_per_A3_;
  std::map<std::string_view, double> parts_;
};

} // namespace exabragg::experiment
