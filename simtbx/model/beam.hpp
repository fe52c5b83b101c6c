// The incident beam, as a list of sources that add incoherently.
#pragma once

#include "simtbx/model/linear.hpp"

#include <array>
#include <vector>

namespace exabragg {

/// Photon energy in eV times wavelength in Å (CODATA 2018).
inline constexpr double eV_times_A = 12398.419843320026;
inline constexpr double electron_radius_squared_m2 = 7.94079248018965e-30;
/// A Gaussian's full width at half maximum, in standard deviations: √(8 ln 2).
inline constexpr double fwhm_per_sigma = 2.3548200450309493;

/// That of a synchrotron or an XFEL. It is the polarization fraction of 0.999 that DIALS takes an
/// image file to have.
inline constexpr double usual_kahn_factor = 0.998;

/// Directions and axes need not be normalised.
struct Beam {
  std::vector<double> wavelengths_A{};
  std::vector<double> weights{};            ///< Relative, one a source; equal if empty.
  std::vector<Vec3> directions{{0, 0, -1}}; ///< Of travel: one for all, or one a source.
  double fluence_per_m2 = 0;                ///< Photons, of all sources together.
  double kahn_factor = usual_kahn_factor;
  Vec3 polarization_axis{1, 0, 0}; ///< The electric vector.
  /// Each source's table of amplitudes; the table of its own number if empty.
  std::vector<int> tables{};
  /// For the continuous method: each source's photons are uniform in energy from the first of these
  /// to the second. Its amplitudes stay those of its wavelength. If empty, the sources are lines.
  std::vector<std::array<double, 2>> channels_eV{};
  /// For the continuous method: the full widths at half maximum of a Gaussian spread of directions,
  /// along the two divergence_axes().
  std::array<double, 2> divergence_mrad{};

  [[nodiscard]] double weight(std::size_t source) const {
    return weights.empty() ? 1 : weights[source];
  }
  [[nodiscard]] Vec3 direction(std::size_t source) const {
    return directions[directions.size() == 1 ? 0 : source];
  }
  [[nodiscard]] int table(std::size_t source) const {
    return tables.empty() ? static_cast<int>(source) : tables[source];
  }
  /// The least and the greatest 1/λ of a source's photons.
  [[nodiscard]] std::array<double, 2> wavenumbers(std::size_t source) const {
    if (channels_eV.empty()) {
      return {1 / wavelengths_A[source], 1 / wavelengths_A[source]};
    }
    return {channels_eV[source][0] / eV_times_A, channels_eV[source][1] / eV_times_A};
  }
};

/// The horizontal and vertical unit vectors across a beam's direction. Up is y, unless the beam
/// runs nearly along it.
std::array<Vec3, 2> divergence_axes(Vec3 direction);

/// Throws InputError.
void validate(const Beam& beam);

} // namespace exabragg
