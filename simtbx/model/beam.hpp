// The incident beam, as a list of sources that add incoherently.
#pragma once

#include "simtbx/model/linear.hpp"

#include <vector>

namespace exabragg {

/// Photon energy in eV times wavelength in Å (CODATA 2018).
inline constexpr double eV_times_A = 12398.419843320026;
inline constexpr double electron_radius_squared_m2 = 7.94079248018965e-30;

/// Directions and axes need not be normalised.
struct Beam {
  std::vector<double> wavelengths_A{};
  std::vector<double> weights{};            ///< Relative, one a source; equal if empty.
  std::vector<Vec3> directions{{0, 0, -1}}; ///< Of travel: one for all, or one a source.
  double fluence_per_m2 = 0;                ///< Photons, of all sources together.
  double kahn_factor = 0;
  Vec3 polarization_axis{1, 0, 0}; ///< The electric vector.
  /// Each source's table of amplitudes; the table of its own number if empty.
  std::vector<int> tables{};

  [[nodiscard]] double weight(std::size_t source) const {
    return weights.empty() ? 1 : weights[source];
  }
  [[nodiscard]] Vec3 direction(std::size_t source) const {
    return directions[directions.size() == 1 ? 0 : source];
  }
  [[nodiscard]] int table(std::size_t source) const {
    return tables.empty() ? static_cast<int>(source) : tables[source];
  }
};

/// Throws InputError.
void validate(const Beam& beam);

} // namespace exabragg
