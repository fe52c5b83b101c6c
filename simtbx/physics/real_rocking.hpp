// The shape of a real crystal's rocking curve, which has longer tails than a Gaussian and may lean.
//
// It is Student's t distribution with 1 / `tails` degrees of freedom: a mixture of Gaussians of
// many widths, as a crystal is of blocks of many sizes and spreads. `tails` near 0 gives the
// Gaussian, and 1 the Lorentzian. With a `skew`, the side of positive ε is wider by about
// exp(skew), and the other side as much narrower.
#pragma once

#include "simtbx/physics/functions.hpp"

namespace exabragg::physics {

/// The least `tails`. It is within 0.2 % of a Gaussian out to three deviations.
inline constexpr double least_tails = 1e-4;

/// A density, with the derivatives of its logarithm.
struct RockingShape {
  double density;
  double by_miss, by_tails, by_skew;
};

/// The density at `miss` deviations from the middle. Its area is 1, to 1 % without a skew.
EXABRAGG_INLINE RockingShape rocking_shape(double miss, double tails, double skew) {
  const double per_root = inverse_root(4 + miss * miss);
  const double side = miss * per_root; // It goes smoothly from -1 to 1.
  const double lean = skew * side;
  const double narrowing = 1 - lean + 0.5 * lean * lean;
  const double z = miss * narrowing;
  const double power = 0.5 / tails + 0.5;
  const double logarithm = std::log1p(tails * z * z);
  const double per_base = 1 / (1 + tails * z * z);
  const double by_z = -(1 + tails) * z * per_base;
  const double by_lean = by_z * miss * (lean - 1);
  const double per_area = 1 / (1 + 0.25 * tails);
  return {normal_peak * per_area * decay(power * logarithm),
          by_z * narrowing + by_lean * skew * 4 * per_root * per_root * per_root,
          0.5 * logarithm / (tails * tails) - power * z * z * per_base - 0.25 * per_area,
          by_lean * side};
}

} // namespace exabragg::physics
