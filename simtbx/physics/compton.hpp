// Compton scattering by bound electrons: Klein and Nishina's formula times the incoherent
// scattering function S. With ρ = E′/E and the elastic polarization factor P, it is
// S ρ² [P + (ρ + 1/ρ - 2)/2] electrons². The spread of E′ by the electrons' motion is neglected.
#pragma once

#include "simtbx/physics/functions.hpp"

namespace exabragg::physics {

inline constexpr double compton_wavelength_A = 0.0242631023867;

struct Recoil {
  double stretch; ///< Δλ/λ, which is 1/ρ - 1.

  /// For a deflection of `length`, and k = 1/λ.
  EXABRAGG_INLINE Recoil(double length, double k)
      : stretch(0.5 * compton_wavelength_A * k * square(length)) {}

  /// The factor on S P. To first order, a photon's signal rises by `slope` times the share of its
  /// energy that it has lost.
  [[nodiscard]] EXABRAGG_INLINE double polarized(double slope) const {
    const double kept = 1 / (1 + stretch);
    return square(kept) * greater(std::fma(slope, stretch * kept, 1.0), 0.0);
  }
  /// The factor on S alone.
  [[nodiscard]] EXABRAGG_INLINE double unpolarized(double slope) const {
    return polarized(slope) * square(stretch) / (2 * (1 + stretch));
  }
};

/// The part without P, as l⁴ (a + b l²) in the deflection's length l. It is 3e-4 of the rest at
/// 12 keV, and counts only where P vanishes, so the line is exact at 2θ = 90° and 180°.
struct UnpolarizedCompton {
  double a = 0, b = 0;

  static UnpolarizedCompton through(double sideways, double backwards) {
    return {sideways / 2 - backwards / 16, backwards / 32 - sideways / 8};
  }
  template <class Real> [[nodiscard]] EXABRAGG_INLINE Real at(Real length) const {
    return square(square(length)) * polynomial(square(length), a, b);
  }
};

} // namespace exabragg::physics
