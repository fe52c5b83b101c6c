#include "simtbx/model/beam.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/limits.hpp"

#include <algorithm>

namespace exabragg {

using namespace detail;

namespace {

void require_one_a_source(std::string_view key, std::size_t count, const Beam& beam) {
  if (count != beam.wavelengths_A.size()) {
    refuse(key, " has ", count, " entries: give one for each of the ", beam.wavelengths_A.size(),
           " wavelengths_A");
  }
}

void validate_weights(const Beam& beam) {
  require_one_a_source("beam.weights", beam.weights.size(), beam);
  for (const double weight : beam.weights) {
    require_within("beam.weights", weight, 0, 1e300);
  }
  if (std::ranges::max(beam.weights) == 0) {
    refuse("beam.weights are all 0: give at least one source a positive weight");
  }
}

void validate_directions(const Beam& beam) {
  const bool shared = beam.directions.size() == 1;
  if (!shared) {
    require_one_a_source("beam.directions", beam.directions.size(), beam);
  }
  for (const Vec3& direction : beam.directions) {
    require_direction(shared ? "beam.direction" : "beam.directions", direction);
    if (beam.kahn_factor > 0 && norm(cross(unit(direction), unit(beam.polarization_axis))) < 1e-6) {
      refuse("beam.polarization_axis = ", beam.polarization_axis, " lies along the beam, ",
             direction, ": give an axis across it, or set kahn_factor = 0");
    }
  }
}

void validate_channels(const Beam& beam) {
  require_one_a_source("beam.channels_eV", beam.channels_eV.size(), beam);
  for (std::size_t source = 0; source < beam.channels_eV.size(); ++source) {
    const auto [low, high] = beam.channels_eV[source];
    const double energy = eV_times_A / beam.wavelengths_A[source];
    const bool holds = low <= high && low <= energy * (1 + 1e-9) && high >= energy * (1 - 1e-9);
    if (!holds || low < energy / 4 || high > 4 * energy) {
      refuse("beam.channels_eV[", source, "] = [", low, ", ", high,
             "]: give a range that holds the ", "source's ", energy,
             " eV, and stays within a factor of 4 of it");
    }
  }
}

void validate_divergence(const Beam& beam) {
  for (const double width : beam.divergence_mrad) {
    require_within("beam.divergence_mrad", width, limits::continuous_divergence_mrad);
    if (width > 0 && beam.directions.size() > 1) {
      refuse("beam.directions and beam.divergence_mrad: give one of the two");
    }
  }
}

} // namespace

std::array<Vec3, 2> divergence_axes(Vec3 direction) {
  const Vec3 forward = unit(direction);
  const Vec3 level = unit(std::abs(forward.y) < 0.99 ? Vec3{-forward.z, 0, forward.x}
                                                     : Vec3{forward.y, -forward.x, 0});
  return {level, cross(level, forward)};
}

void validate(const Beam& beam) {
  require_count("beam.wavelengths_A", beam.wavelengths_A.size(), 1, limits::sources);
  for (const double wavelength : beam.wavelengths_A) {
    require_within("beam.wavelengths_A", wavelength, limits::wavelength_A);
  }
  if (!beam.weights.empty()) {
    validate_weights(beam);
  }
  require_within("beam.fluence_per_m2", beam.fluence_per_m2, limits::fluence_per_m2);
  require_within("beam.kahn_factor", beam.kahn_factor, 0, 1);
  require_direction("beam.polarization_axis", beam.polarization_axis);
  validate_directions(beam);
  validate_divergence(beam);
  if (!beam.channels_eV.empty()) {
    validate_channels(beam);
  }
  if (!beam.tables.empty()) {
    require_one_a_source("beam.tables", beam.tables.size(), beam);
  }
}

} // namespace exabragg
