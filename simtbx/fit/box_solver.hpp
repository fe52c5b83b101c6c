// Solves for what belongs to one box alone: its background plane and, in a refinement, a factor on
// its spot. All of a worker's threads call it together, and share the pixels.
#pragma once

#include "simtbx/device/worker.hpp"
#include "simtbx/fit/likelihood.hpp"

namespace exabragg::fit {

/// Its model is `held`, plus `share` of the spot's photons, plus the plane's product with `offset`.
struct BoxPixel {
  double observed, held, share;
  Vec3 offset; ///< (1, x, y), from the middle of the box.
};

/// for_each(visit) calls visit(pixel) for this thread's pixels that count. A step is the last if
/// the square of its length in standard deviations is under `settled`.
template <class Box, class Pixel = Box::Pixel>
concept SolvableBox = requires(const Box& box, const Pixel& pixel) {
  requires std::derived_from<Pixel, BoxPixel>;
  { Box::has_factor } -> std::convertible_to<bool>;
  { Box::settled } -> std::convertible_to<double>;
  { box.misfit(pixel, 0.0) } -> std::same_as<Misfit>;
};

/// The photons that a model gives a spot, which may be 0, and the relative deviation from them.
struct SpotPrior {
  double photons, deviation;
};

struct BoxPoint {
  Vec3 plane;
  double log_factor;
};

struct BoxSolution {
  Vec3 plane;
  double photons; ///< Those of the whole spot.
  double loss;    ///< That of the pixels, plus the prior's.
  Misfit prior;
};

/// The inverse of a loss's curvature by a plane. A ridge serves boxes of one row, column or pixel.
EXABRAGG_INLINE Mat3 firm_inverse(const Mat3& curvature) {
  const double ridge = 1e-9 * (curvature.x.x + curvature.y.y + curvature.z.z) + 1e-60;
  return inverse(Mat3{curvature.x + Vec3{ridge, 0, 0}, curvature.y + Vec3{0, ridge, 0},
                      curvature.z + Vec3{0, 0, ridge}});
}

/// A box's loss about a point, to second order.
template <bool has_factor> struct Quadratic {
  double loss;
  Vec3 by_plane;
  Mat3 plane_plane; ///< Until sum_over(), only its upper triangle is set.
  double by_factor, factor_factor;
  Vec3 plane_factor;

  /// Adds a pixel whose model has the derivatives `offset` by the plane and `spot` by the factor.
  EXABRAGG_INLINE void add(const Misfit& misfit, Vec3 offset, double spot) {
    const Vec3 row = misfit.curvature * offset;
    loss += misfit.loss;
    by_plane = multiply_add(misfit.derivative, offset, by_plane);
    plane_plane.x = plane_plane.x + row;
    plane_plane.y.y = std::fma(offset.y, row.y, plane_plane.y.y);
    plane_plane.y.z = std::fma(offset.y, row.z, plane_plane.y.z);
    plane_plane.z.z = std::fma(offset.z, row.z, plane_plane.z.z);
    if constexpr (has_factor) {
      by_factor += misfit.derivative * spot;
      plane_factor = multiply_add(spot, row, plane_factor);
      factor_factor += row.x * spot * spot;
    }
  }

  EXABRAGG_INLINE void sum_over(const device::Worker& worker) {
    const auto sum = [&](auto value) { return worker.sum_over_threads(value); };
    loss = sum(loss);
    by_plane = sum(by_plane);
    const Vec3 top = sum(plane_plane.x);
    const Vec3 rest = sum(Vec3{plane_plane.y.y, plane_plane.y.z, plane_plane.z.z});
    plane_plane = {top, {top.y, rest.x, rest.y}, {top.z, rest.y, rest.z}};
    if constexpr (has_factor) {
      by_factor = sum(by_factor);
      factor_factor = sum(factor_factor);
      plane_factor = sum(plane_factor);
    }
  }

  /// The loss along the factor, where the plane follows it.
  [[nodiscard]] EXABRAGG_INLINE Misfit along_factor() const {
    const Vec3 follows = firm_inverse(plane_plane) * plane_factor;
    return {loss, by_factor - dot(follows, by_plane), factor_factor - dot(follows, plane_factor)};
  }

  [[nodiscard]] EXABRAGG_INLINE BoxPoint step() const {
    double factor = 0;
    if constexpr (has_factor) {
      using physics::greater, physics::lesser;
      constexpr double longest = 1.5; // The parabola is no guide to an exponential beyond this.
      const Misfit line = along_factor();
      factor =
          greater(lesser(-line.derivative / greater(line.curvature, 1e-12), +longest), -longest);
    }
    return {-1.0 * (firm_inverse(plane_plane) * multiply_add(factor, plane_factor, by_plane)),
            factor};
  }
};

template <SolvableBox Box> class BoxSolver {
public:
  EXABRAGG_INLINE BoxSolver(const device::Worker& worker, const Box& box, SpotPrior prior = {0, 1})
      : worker_(worker), box_(box), prior_(prior) {}

  /// By Newton's method, shortening a step that goes uphill. Its start depends on no earlier call.
  [[nodiscard]] EXABRAGG_INLINE BoxSolution solve() const {
    constexpr int most_trials = 60;
    const BoxPoint rough = rough_point();
    BoxPoint at{rough.plane, 0};
    Local here = quadratic_at(at);
    if (Box::has_factor &&
        rough.log_factor != 0) { // The prior and the pixels may each have a minimum.
      if (const Local there = quadratic_at(rough); there.loss < here.loss) {
        at = rough;
        here = there;
      }
    }
    double length = 1;
    for (int trial = 0; trial < most_trials; ++trial) {
      const BoxPoint step = here.step();
      const double fall =
          -length * (dot(step.plane, here.by_plane) + step.log_factor * here.by_factor);
      const BoxPoint next{multiply_add(length, step.plane, at.plane),
                          at.log_factor + length * step.log_factor};
      if (!(fall > Box::settled)) {
        if (length == 1 && fall > 0) { // So short a step needs no trial.
          at = next;
          here.loss -= 0.5 * fall;
        }
        break;
      }
      if (const Local there = quadratic_at(next); there.loss <= here.loss) {
        at = next;
        here = there;
        length = 1;
      } else {
        length *= 0.3;
      }
    }
    return {at.plane, photons_at(at), here.loss, prior_at(at)};
  }

private:
  using Pixel = Box::Pixel;
  using Local = Quadratic<Box::has_factor>;

  [[nodiscard]] EXABRAGG_INLINE double photons_at(const BoxPoint& at) const {
    return Box::has_factor ? prior_.photons * std::exp(at.log_factor) : 0;
  }
  [[nodiscard]] EXABRAGG_INLINE Misfit prior_at(const BoxPoint& at) const {
    return Box::has_factor ? factor_misfit(at.log_factor, prior_.deviation) : Misfit{};
  }

  [[nodiscard]] EXABRAGG_INLINE Local quadratic_at(const BoxPoint& at) const {
    const double photons = photons_at(at);
    Local sum{};
    box_.for_each([&](const Pixel& pixel) {
      const double spot = photons * pixel.share;
      sum.add(box_.misfit(pixel, spot + pixel.held + dot(at.plane, pixel.offset)), pixel.offset,
              spot);
    });
    sum.sum_over(worker_);
    const Misfit prior = prior_at(at);
    sum.loss += prior.loss;
    sum.by_factor += prior.derivative;
    sum.factor_factor += prior.curvature;
    return sum;
  }

  /// A level from where all spots are faint, and the factor that the photons above that level need.
  [[nodiscard]] EXABRAGG_INLINE BoxPoint rough_point() const {
    using physics::greater, physics::lesser;
    constexpr double least_level = 0.01; // From nearer to 0, Newton's steps would only double it.
    Vec3 faint{};                        // Sums of weights, times 1, the photons and the share.
    Vec3 bright{};
    box_.for_each([&](const BoxPixel& pixel) {
      const Vec3 terms{1, pixel.observed - pixel.held, pixel.share};
      faint = multiply_add(1 / physics::square(1 + pixel.held + 1e4 * pixel.share), terms, faint);
      if constexpr (Box::has_factor) {
        bright = multiply_add(pixel.share / (pixel.share + 0.003), terms, bright);
      }
    });
    const double weights = worker_.sum_over_threads(faint.x);
    const double sum = worker_.sum_over_threads(faint.y);
    const double level = weights > 0 ? greater(sum / weights, +least_level) : 0;
    BoxPoint rough{{level, 0, 0}, 0};
    if constexpr (Box::has_factor) {
      bright = worker_.sum_over_threads(bright);
      if (prior_.photons > 0 && bright.z > 1e-6) {
        const double photons = (bright.y - level * bright.x) / bright.z;
        rough.log_factor = std::log(greater(photons, lesser(prior_.photons, 1.0)) / prior_.photons);
      }
    }
    return rough;
  }

  const device::Worker& worker_;
  const Box& box_;
  SpotPrior prior_;
};

} // namespace exabragg::fit
