#include "simtbx/model/experiment/attenuation.hpp"

#include "simtbx/model/experiment/forms.hpp"

namespace exabragg::experiment {
namespace {

constexpr auto sensors = std::to_array<std::string_view>({"Si", "CdTe", "GaAs"});

bool has_data(double energy_eV) {
  return energies_with_data_eV.low <= energy_eV && energy_eV <= energies_with_data_eV.high;
}

} // namespace

std::optional<std::string_view> known_material(std::string_view name) {
  const std::optional<std::string_view> listed = Material::listed(name);
  return std::ranges::find(sensors, listed) == sensors.end() ? std::nullopt : listed;
}

std::string_view material_named(std::string_view name) {
  const std::optional<std::string_view> known = known_material(name);
  if (!known) {
    detail::refuse("detector.material = '", name,
                   "': give one of Si, CdTe, GaAs, or attenuation_length_mm in its place");
  }
  return *known;
}

double attenuation_length_mm(std::string_view material, double energy_eV) {
  // Never freed, since a thread may still draw a shot while the program ends.
  static const auto* const made =
      new std::array{Material(sensors[0]), Material(sensors[1]), Material(sensors[2])};
  const Material& sensor =
      (*made)[std::ranges::find(sensors, material_named(material)) - sensors.begin()];
  if (!has_data(energy_eV)) {
    detail::refuse("detector.material = '", material, "' has no data at ", shown(energy_eV),
                   " eV: give detector.attenuation_length_mm");
  }
  return 1 / sensor.attenuation_at(energy_eV).total_per_mm();
}

double air_attenuation_per_mm(double energy_eV) {
  static const auto* const air = new Material(Material::air);
  if (!has_data(energy_eV)) {
    detail::refuse("detector.air_absorption has no data at ", shown(energy_eV), " eV: turn it off");
  }
  return air->attenuation_at(energy_eV).total_per_mm();
}

} // namespace exabragg::experiment
