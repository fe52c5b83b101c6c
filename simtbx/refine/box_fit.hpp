// Solves for what belongs to one box alone: its background plane, and a factor on its spot.
#pragma once

#include "simtbx/fit/likelihood.hpp"
#include "simtbx/refine/scratch.hpp"

namespace exabragg::refine {

/// The loss of a spot whose photons are exp(`log_factor`) times its model's. Near a factor of 1 it
/// is that of the gamma distribution with this deviation, which for 1 is Wilson's. A spot that is
/// in the tail of its rocking curve may need any factor, so far out it grows as ln ln.
EXABRAGG_INLINE fit::Misfit factor_misfit(double log_factor, double deviation) {
  constexpr double knee = 10;
  const double shape = 1 / physics::square(deviation);
  const double rise = std::expm1(log_factor);
  const double outer = 1 + shape / knee * (rise - log_factor);
  const double inner = 1 + std::log(outer);
  const double weight = shape / (outer * inner);
  // The curvature is that of the parabola about 0 which has this slope.
  return {knee * std::log(inner), weight * rise,
          weight * (std::fabs(log_factor) < 1e-6 ? 1 : rise / log_factor)};
}

/// Wedderburn's quasi-likelihood, whose slope is the residual over the variance: the model's
/// photons plus that of the read noise. It needs only the mean to be right. The Gaussian likelihood
/// would raise a plane, and with it the variance, to excuse a spot that the model misses.
EXABRAGG_INLINE fit::Misfit read_noise_misfit(double model, double observed, double read_variance) {
  const double at = physics::greater(model, 0.0);
  const double below = model - at;
  const double inverse = 1 / (at + read_variance);
  const double ratio = (observed + read_variance) * inverse;
  const double least = physics::greater(observed, 0.0) + read_variance;
  const double loss = at - observed + (observed + read_variance) * std::log(least * inverse);
  return {loss + below * (1 - ratio + 0.5 * inverse * below), (model - observed) * inverse,
          inverse * (below < 0 ? 1 : physics::greater(ratio, 0.2))};
}

class BoxFit {
public:
  struct Solution {
    Vec3 plane;
    double photons; ///< These are the whole spot's.
    double loss;    ///< This is the pixels' loss times the weight, plus the factor's.
    fit::Misfit prior;
  };

  /// The scratch has the spot's profile and the other spots' photons. A negative `read_variance`
  /// stands for Poisson's likelihood. The model has `expected` photons, which may be 0.
  EXABRAGG_INLINE BoxFit(const Worker& worker, Grid grid, const float* observed,
                         double read_variance, const Trial& trial, double expected)
      : worker_(worker), scratch_(worker.scratch<Scratch>()), grid_(grid), observed_(observed),
        read_variance_(read_variance), trial_(trial), expected_(expected) {}

  /// By Newton's method, halving a step that goes uphill. Its start depends on no earlier call.
  [[nodiscard]] EXABRAGG_INLINE Solution solve() const {
    constexpr int most_trials = 40;
    constexpr double settled = 1e-5;
    const Point rough = rough_point();
    Point at{rough.plane, 0};
    Quadratic here = quadratic_at(at);
    if (rough.log_factor != 0) { // The prior and the pixels may each have a minimum.
      if (const Quadratic there = quadratic_at(rough); there.loss < here.loss) {
        at = rough;
        here = there;
      }
    }
    double length = 1;
    for (int trial = 0; trial < most_trials; ++trial) {
      const Point step = here.step();
      if (!(-length * (dot(step.plane, here.by_plane) + step.log_factor * here.by_factor) >
            settled)) {
        break;
      }
      const Point next{multiply_add(length, step.plane, at.plane),
                       at.log_factor + length * step.log_factor};
      if (const Quadratic there = quadratic_at(next); there.loss <= here.loss) {
        at = next;
        here = there;
        length = 1;
      } else {
        length *= 0.3;
      }
    }
    return {at.plane, expected_ * std::exp(at.log_factor), here.loss,
            factor_misfit(at.log_factor, trial_.deviation)};
  }

  /// Integrates by summation (Leslie, Acta Cryst. D55, 1696, 1999), before `conclude`. The profile
  /// only marks the spot's pixels, and the others give a plane by least squares. The spot's own
  /// pixels, less its model, have a slight weight in that plane, for a box that the spot fills.
  EXABRAGG_INLINE void add_up(const Solution& solution, Finding& finding) const {
    constexpr double least_share = 2e-4;
    constexpr double weight_in_plane = 0.02;
    Quadratic around{};
    Vec3 offsets{};
    Vec3 totals{}; // These are the spot's pixels' photons, the other spots' part, and the share.
    grid_.for_each(worker_, [&](int pixel, Vec3 offset) {
      if (const double observed = observed_[pixel]; !std::isnan(observed)) {
        const double share = scratch_.profile[pixel];
        const double others = scratch_.slopes[pixel];
        const bool inside = share > least_share;
        const double weight = inside ? weight_in_plane : 1;
        around.add({0, weight * (observed - others - solution.photons * share), weight}, offset, 0);
        if (inside) {
          offsets = offsets + offset;
          totals = totals + Vec3{observed, others, share};
        }
      }
    });
    around.sum_over(worker_);
    offsets = worker_.sum_over_threads(offsets);
    totals = worker_.sum_over_threads(totals);
    if (offsets.x > 0) {
      using physics::greater;
      const Vec3 lever = fit::firm_inverse(around.plane_plane) * offsets;
      const double background = dot(lever, around.by_plane);
      const double floor = greater(read_variance_, least_variance);
      const double in_a_pixel = greater(background / offsets.x, 0.0) + floor;
      finding.sum = static_cast<float>(totals.x - totals.y - background);
      finding.sum_variance = static_cast<float>(greater(totals.x, 0.0) + offsets.x * floor +
                                                in_a_pixel * dot(lever, offsets));
      finding.summed_share = static_cast<float>(totals.z);
    }
  }

  /// Sets what the pixels say of the spot, and gives the slope of their weighted loss by ln of its
  /// photons. The scratch then has each pixel's weight and slope.
  EXABRAGG_INLINE double conclude(const Solution& solution, Finding& finding) const {
    Quadratic fisher{};
    Vec3 moments{};
    Vec3 others{}; // These are the excess, its variance and the slope.
    grid_.for_each(worker_, [&](int pixel, Vec3 offset) {
      const double observed = observed_[pixel];
      const double share = scratch_.profile[pixel];
      const double model =
          solution.photons * share + scratch_.slopes[pixel] + dot(solution.plane, offset);
      scratch_.profile[pixel] = scratch_.slopes[pixel] = 0;
      if (std::isnan(observed)) {
        return;
      }
      const double photons = physics::greater(model, 0.0);
      const double variance = photons + physics::greater(read_variance_, least_variance);
      const double slope = trial_.weight * misfit_of(model, observed).slope;
      fisher.add({0, (model - observed) / variance, 1 / variance}, offset, share);
      moments = multiply_add(share, offset, moments);
      // The half photon keeps a stray count on no background from dominating.
      const double per_variance = 1 / (variance + 0.5);
      others = others + Vec3{per_variance * (physics::square(observed - model) - variance),
                             physics::square(per_variance) * (2 * variance * variance + photons),
                             slope * share * solution.photons};
      scratch_.profile[pixel] = static_cast<float>(trial_.weight / variance);
      scratch_.slopes[pixel] = static_cast<float>(slope);
    });
    fisher.sum_over(worker_);
    moments = worker_.sum_over_threads(moments);
    others = worker_.sum_over_threads(others);
    worker_.share(grid_.padded() - grid_.count(), [&](int i) {
      scratch_.profile[grid_.count() + i] = scratch_.slopes[grid_.count() + i] = 0;
    });
    finding.background = static_cast<float>(solution.plane.x);
    finding.excess = static_cast<float>(others.x);
    finding.excess_deviation = static_cast<float>(physics::root(others.y));
    if (const auto [slope, curvature] = fisher.without_plane();
        moments.x > 1e-6 && curvature > 1e-30) {
      finding.photons = static_cast<float>(solution.photons - slope / curvature);
      finding.variance = static_cast<float>(1 / curvature);
      finding.share = static_cast<float>(moments.x);
      finding.fast = static_cast<float>(moments.y / moments.x + 0.5 * grid_.width);
      finding.slow = static_cast<float>(moments.z / moments.x + 0.5 * grid_.height);
    }
    return others.z;
  }

private:
  /// No pixel's variance is taken to be less, in the weights of the curvature.
  static constexpr double least_variance = 0.01;

  struct Point {
    Vec3 plane;
    double log_factor;
  };

  /// The loss about a point, to second order.
  struct Quadratic {
    double loss;
    Vec3 by_plane;
    double by_factor;
    Mat3 plane_plane;
    Vec3 plane_factor;
    double factor_factor;

    /// Adds a pixel whose model has the slopes `offset` by the plane and `spot` by the factor.
    EXABRAGG_INLINE void add(const fit::Misfit& misfit, Vec3 offset, double spot) {
      const Vec3 row = misfit.curvature * offset;
      loss += misfit.loss;
      by_plane = multiply_add(misfit.slope, offset, by_plane);
      by_factor += misfit.slope * spot;
      plane_plane = {plane_plane.x + row, multiply_add(offset.y, row, plane_plane.y),
                     multiply_add(offset.z, row, plane_plane.z)};
      plane_factor = multiply_add(spot, row, plane_factor);
      factor_factor += row.x * spot * spot;
    }

    EXABRAGG_INLINE void sum_over(const Worker& worker) {
      const auto sum = [&](auto value) { return worker.sum_over_threads(value); };
      *this = {sum(loss),         sum(by_plane),
               sum(by_factor),    {sum(plane_plane.x), sum(plane_plane.y), sum(plane_plane.z)},
               sum(plane_factor), sum(factor_factor)};
    }

    struct Line {
      double slope, curvature;
    };
    /// The loss along the factor, where the plane follows it.
    [[nodiscard]] EXABRAGG_INLINE Line without_plane() const {
      const Vec3 follows = fit::firm_inverse(plane_plane) * plane_factor;
      return {by_factor - dot(follows, by_plane), factor_factor - dot(follows, plane_factor)};
    }

    [[nodiscard]] EXABRAGG_INLINE Point step() const {
      using physics::greater, physics::lesser;
      const auto [slope, curvature] = without_plane();
      const double factor = greater(lesser(-slope / greater(curvature, 1e-12), 1.5), -1.5);
      return {-1.0 *
                  (fit::firm_inverse(plane_plane) * multiply_add(factor, plane_factor, by_plane)),
              factor};
    }
  };

  [[nodiscard]] EXABRAGG_INLINE fit::Misfit misfit_of(double model, double observed) const {
    return read_variance_ < 0 ? fit::poisson_misfit(model, observed)
                              : read_noise_misfit(model, observed, read_variance_);
  }

  [[nodiscard]] EXABRAGG_INLINE Quadratic quadratic_at(const Point& at) const {
    const double photons = expected_ * std::exp(at.log_factor);
    Quadratic sum{};
    grid_.for_each(worker_, [&](int pixel, Vec3 offset) {
      if (const double observed = observed_[pixel]; !std::isnan(observed)) {
        const double spot = photons * scratch_.profile[pixel];
        const fit::Misfit misfit =
            misfit_of(spot + scratch_.slopes[pixel] + dot(at.plane, offset), observed);
        const double weight = trial_.weight;
        sum.add({weight * misfit.loss, weight * misfit.slope, weight * misfit.curvature}, offset,
                spot);
      }
    });
    sum.sum_over(worker_);
    const fit::Misfit prior = factor_misfit(at.log_factor, trial_.deviation);
    sum.loss += prior.loss;
    sum.by_factor += prior.slope;
    sum.factor_factor += prior.curvature;
    return sum;
  }

  /// A level from where the spot is faint, and the factor that its photons above that level need.
  [[nodiscard]] EXABRAGG_INLINE Point rough_point() const {
    Vec3 faint{}; // These are the sums of weights, times 1, the counts and the share.
    Vec3 bright{};
    grid_.for_each(worker_, [&](int pixel, Vec3 /*offset*/) {
      if (const double observed = observed_[pixel]; !std::isnan(observed)) {
        const double share = scratch_.profile[pixel];
        const Vec3 terms{1, observed - scratch_.slopes[pixel], share};
        faint = multiply_add(1 / physics::square(1 + 1e4 * share), terms, faint);
        bright = multiply_add(share / (share + 0.003), terms, bright);
      }
    });
    faint = worker_.sum_over_threads(faint);
    bright = worker_.sum_over_threads(bright);
    const double level = faint.x > 0 ? physics::greater(faint.y / faint.x, least_variance) : 0;
    const double photons = (bright.y - level * bright.x) / (bright.z + 1e-30);
    const bool telling = expected_ > 0 && bright.z > 1e-6;
    return {{level, 0, 0},
            telling ? std::log(physics::greater(photons / expected_,
                                                physics::lesser(1 / expected_, 1.0)))
                    : 0};
  }

  const Worker& worker_;
  Scratch& scratch_;
  Grid grid_;
  const float* observed_;
  double read_variance_;
  const Trial& trial_;
  double expected_;
};

} // namespace exabragg::refine
