#include "simtbx/model/experiment/attenuation.hpp"

#include "simtbx/model/experiment/attenuation_tables.hpp"
#include "simtbx/model/experiment/forms.hpp"

#include <cctype>

namespace exabragg::experiment {
namespace {

using attenuation_tables::Piece;

struct SensorMaterial {
  std::string_view formula;
  double density_g_per_cm3; ///< cctbx's, so that DIALS corrects for the parallax that is simulated.
  std::span<const Piece> table;
};

constexpr std::array<SensorMaterial, 3> materials{{
    {"Si", 2.33, attenuation_tables::silicon},
    {"CdTe", 6.2, attenuation_tables::cadmium_telluride},
    {"GaAs", 5.32, attenuation_tables::gallium_arsenide},
}};

const SensorMaterial* find_material(std::string_view name) {
  constexpr std::string_view blanks = " \t\r\n";
  name.remove_prefix(std::min(name.find_first_not_of(blanks), name.size()));
  name = name.substr(0, name.find_last_not_of(blanks) + 1);
  const auto is = [&](std::string_view known) {
    const auto lower = [](unsigned char letter) { return std::tolower(letter); };
    return std::ranges::equal(name, known, {}, lower, lower);
  };
  for (const SensorMaterial& material : materials) {
    if (is(material.formula)) {
      return &material;
    }
  }
  return is("silicon") ? materials.data() : nullptr;
}

const SensorMaterial& required_material(std::string_view name) {
  const SensorMaterial* material = find_material(name);
  if (material == nullptr) {
    detail::refuse("detector.material = '", name,
                   "': give one of Si, CdTe, GaAs, or attenuation_length_mm in its place");
  }
  return *material;
}

bool has_data(double energy_eV) {
  return energies_with_data_eV.low <= energy_eV && energy_eV <= energies_with_data_eV.high;
}

/// μ/ρ in cm²/g, by Lagrange's cubic through a piece's four values.
double mass_attenuation(std::span<const Piece> table, double energy_eV) {
  const double x = std::log(energy_eV);
  const auto next =
      std::ranges::upper_bound(table.begin() + 1, table.end() - 1, x, {}, &Piece::log_eV);
  const Piece& piece = *(next - 1);
  const double t = 3 * (x - piece.log_eV) / (next->log_eV - piece.log_eV);
  const auto [first, second, third] = piece.values;
  return std::exp((t - 1) * (t - 2) * (t * next->values[0] - (t - 3) * first) / 6 +
                  t * (t - 3) * ((t - 2) * second - (t - 1) * third) / 2);
}

} // namespace

std::optional<std::string_view> known_material(std::string_view name) {
  const SensorMaterial* material = find_material(name);
  return material == nullptr ? std::nullopt : std::optional(material->formula);
}

std::string_view material_named(std::string_view name) { return required_material(name).formula; }

double attenuation_length_mm(std::string_view material, double energy_eV) {
  const SensorMaterial& sensor = required_material(material);
  if (!has_data(energy_eV)) {
    detail::refuse("detector.material = '", material, "' has no data at ", shown(energy_eV),
                   " eV: give detector.attenuation_length_mm");
  }
  return 10 / (mass_attenuation(sensor.table, energy_eV) * sensor.density_g_per_cm3);
}

double air_attenuation_per_mm(double energy_eV) {
  if (!has_data(energy_eV)) {
    detail::refuse("detector.air_absorption has no data at ", shown(energy_eV), " eV: turn it off");
  }
  return mass_attenuation(attenuation_tables::air, energy_eV) * air_density_g_per_m3 * 1e-7;
}

} // namespace exabragg::experiment
