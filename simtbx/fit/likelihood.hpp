// How badly a model fits: the negative logarithms of the likelihood of a pixel's observed photons
// x, less its value for the model m = x, and of the prior of a spot's factor. Each is finite, with
// a continuous value, for any model.
#pragma once

#include "simtbx/model/error.hpp"
#include "simtbx/physics/functions.hpp"

#include <optional>

namespace exabragg::fit {

struct Misfit {
  double loss;
  double derivative;
  double curvature; ///< The second derivative, raised where that is too small for Newton's method.

  [[nodiscard]] EXABRAGG_INLINE Misfit times(double weight) const {
    return {weight * loss, weight * derivative, weight * curvature};
  }
};

/// Below this many photons, Poisson's loss goes on as a parabola.
inline constexpr double faintest = 1e-3;

EXABRAGG_INLINE Misfit poisson_misfit(double model, double observed) {
  const double at = physics::greater(model, +faintest);
  const double below = model - at;
  const double inverse = 1 / at;
  const double ratio = observed * inverse;
  const double derivative = 1 - ratio;
  const double curvature = physics::greater(ratio, below < 0 ? 1 : 0.01) * inverse;
  const double loss = at - observed + (observed > 0 ? observed * std::log(ratio) : 0);
  return {loss + below * (derivative + 0.5 * curvature * below), derivative + curvature * below,
          curvature};
}

/// For a variance that does not depend on the model.
EXABRAGG_INLINE Misfit squares_misfit(double model, double observed, double variance) {
  const double inverse = 1 / variance;
  const double derivative = (model - observed) * inverse;
  return {0.5 * derivative * (model - observed), derivative, inverse};
}

/// The quasi-likelihood (Wedderburn, Biometrika 61, 439, 1974) whose derivative is the residual
/// over the variance, which is max(m, 0) plus that of the read noise. It needs only the mean to be
/// right. A Gaussian likelihood would raise a plane, and with it the variance, to excuse a spot
/// that the model misses.
EXABRAGG_INLINE Misfit read_noise_misfit(double model, double observed, double read_variance) {
  using physics::greater, physics::square;
  const double at = greater(model, 0.0);
  const double seen = greater(observed, 0.0);
  const double inverse = 1 / (at + read_variance);
  const double shifted = observed + read_variance;
  // The derivative's integral from x to m has a part above 0, and a part below.
  const double above = at - seen + shifted * std::log1p((seen - at) * inverse);
  const double below = (model - at) * (model - at - 2 * observed) + square(observed - seen);
  return {above + 0.5 * below / read_variance, (model - observed) * inverse,
          inverse * (model < 0 ? 1 : greater(shifted * inverse, 0.2))};
}

struct Likelihood {
  double read_variance; ///< With 0 the likelihood is Poisson's.

  /// Throws InputError.
  static Likelihood with(std::optional<double> read_noise_photons) {
    if (read_noise_photons) {
      detail::require_within("read_noise_photons", *read_noise_photons, 1e-3, 1e6);
    }
    return {physics::square(read_noise_photons.value_or(0))};
  }

  [[nodiscard]] EXABRAGG_INLINE Misfit misfit(double model, double observed) const {
    return read_variance > 0 ? read_noise_misfit(model, observed, read_variance)
                             : poisson_misfit(model, observed);
  }
};

/// The loss of a spot whose photons are exp(`log_factor`) times its model's. Near a factor of 1 it
/// is that of the gamma distribution with this deviation, which for 1 is Wilson's. A spot that is
/// in the tail of its rocking curve may need any factor, so far out it grows as ln ln.
EXABRAGG_INLINE Misfit factor_misfit(double log_factor, double deviation) {
  constexpr double knee = 10;
  const double shape = 1 / physics::square(deviation);
  const double rise = std::expm1(log_factor);
  const double outer = 1 + shape / knee * (rise - log_factor);
  const double inner = 1 + std::log(outer);
  const double weight = shape / (outer * inner);
  // The curvature is that of the parabola about 0 which has this derivative.
  return {knee * std::log(inner), weight * rise,
          weight * (std::fabs(log_factor) < 1e-6 ? 1 : rise / log_factor)};
}

} // namespace exabragg::fit
