// How badly a pixel's model m fits its observed photons x: a negative log-likelihood, less its
// value at m = x. Each is finite, with a continuous value, for any model.
#pragma once

#include "simtbx/physics/functions.hpp"

namespace exabragg::fit {

struct Misfit {
  double loss;
  double slope;     ///< By m.
  double curvature; ///< The second derivative, raised where that is too small for Newton's method.
};

/// Below this many photons, Poisson's loss goes on as a parabola.
inline constexpr double faintest = 1e-3;

EXABRAGG_INLINE Misfit poisson_misfit(double model, double observed) {
  const double at = physics::greater(model, +faintest);
  const double below = model - at;
  const double inverse = 1 / at;
  const double ratio = observed * inverse;
  const double slope = 1 - ratio;
  const double curvature = physics::greater(ratio, below < 0 ? 1 : 0.01) * inverse;
  const double loss = at - observed + (observed > 0 ? observed * std::log(ratio) : 0);
  return {loss + below * (slope + 0.5 * curvature * below), slope + curvature * below, curvature};
}

/// For a variance that does not depend on the model.
EXABRAGG_INLINE Misfit squares_misfit(double model, double observed, double variance) {
  const double inverse = 1 / variance;
  const double slope = (model - observed) * inverse;
  return {0.5 * slope * (model - observed), slope, inverse};
}

/// The variance is the model's photons plus that of the read noise.
EXABRAGG_INLINE Misfit gaussian_misfit(double model, double observed, double read_variance) {
  using physics::greater, physics::square;
  Misfit misfit = squares_misfit(model, observed, greater(model, 0.0) + read_variance);
  const double inverse = misfit.curvature;
  misfit.loss -= 0.5 * std::log(inverse * (greater(observed, 0.0) + read_variance));
  if (model > 0) {
    misfit.curvature *= greater(square(1 - misfit.slope) - 0.5 * inverse, 0.1);
    misfit.slope += 0.5 * (inverse - square(misfit.slope));
  }
  return misfit;
}

/// The inverse of a loss's curvature by a plane. A ridge serves boxes of one row, column or pixel.
EXABRAGG_INLINE Mat3 firm_inverse(const Mat3& curvature) {
  const double ridge = 1e-9 * (curvature.x.x + curvature.y.y + curvature.z.z) + 1e-60;
  return inverse(Mat3{curvature.x + Vec3{ridge, 0, 0}, curvature.y + Vec3{0, ridge, 0},
                      curvature.z + Vec3{0, 0, ridge}});
}

} // namespace exabragg::fit
