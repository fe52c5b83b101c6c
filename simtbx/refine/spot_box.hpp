// One spot's box: as the solver sees it, and what its pixels say once it is solved.
#pragma once

#include "simtbx/fit/box_solver.hpp"
#include "simtbx/refine/scratch.hpp"

namespace exabragg::refine {

/// The scratch has the spot's profile and the other spots' photons.
class SpotBox {
public:
  using Pixel = fit::BoxPixel;
  static constexpr bool has_factor = true;
  static constexpr double settled = 1e-5; // A lattice's steps end at a far greater gain.

  /// `weight` is a factor on the loss of the pixels.
  EXABRAGG_INLINE SpotBox(const Worker& worker, Grid grid, const float* observed,
                          fit::Likelihood likelihood, double weight)
      : worker_(worker), scratch_(worker.scratch<Scratch>()), grid_(grid), observed_(observed),
        likelihood_(likelihood), weight_(weight) {}

  template <class Visit> EXABRAGG_INLINE void for_each(const Visit& visit) const {
    grid_.for_each(worker_, [&](int pixel, Vec3 offset) {
      if (const double observed = observed_[pixel]; !std::isnan(observed)) {
        visit(Pixel{observed, scratch_.by_pixel[pixel], scratch_.profile[pixel], offset});
      }
    });
  }
  [[nodiscard]] EXABRAGG_INLINE fit::Misfit misfit(const Pixel& pixel, double model) const {
    return likelihood_.misfit(model, pixel.observed).times(weight_);
  }

  /// Integrates by summation (Leslie, Acta Cryst. D55, 1696, 1999), before `conclude`. The spot's
  /// pixels are the profile's and those in the middle of the box, where a spot that strays from its
  /// model is likeliest. The others give a plane by least squares. The spot's own
  /// pixels, less its model, have a slight weight in that plane, for a box that the spot fills.
  EXABRAGG_INLINE void add_up(const fit::BoxSolution& solution, MeasuredSpot& measured) const {
    constexpr double least_share = 2e-4;
    constexpr double weight_in_plane = 0.02;
    const double middle2 = physics::square(0.3 * physics::lesser(grid_.width, grid_.height));
    fit::Quadratic<false> around{};
    Vec3 offsets{};
    Vec3 totals{}; // The photons of the spot's pixels, the other spots' part, and the share.
    for_each([&](const Pixel& pixel) {
      const bool inside =
          pixel.share > least_share ||
          physics::square(pixel.offset.y) + physics::square(pixel.offset.z) < middle2;
      const double weight = inside ? weight_in_plane : 1;
      const double left = pixel.observed - pixel.held - solution.photons * pixel.share;
      around.add({0, weight * left, weight}, pixel.offset, 0);
      if (inside) {
        offsets = offsets + pixel.offset;
        totals = totals + Vec3{pixel.observed, pixel.held, pixel.share};
      }
    });
    around.sum_over(worker_);
    offsets = worker_.sum_over_threads(offsets);
    totals = worker_.sum_over_threads(totals);
    if (offsets.x > 0) {
      using physics::greater;
      const Vec3 lever = fit::firm_inverse(around.plane_plane) * offsets;
      const double background = dot(lever, around.by_plane);
      const double in_a_pixel = greater(background / offsets.x, 0.0) + dark_variance();
      measured.sum = static_cast<float>(totals.x - totals.y - background);
      measured.sum_variance = static_cast<float>(
          greater(totals.x, 0.0) + offsets.x * dark_variance() + in_a_pixel * dot(lever, offsets));
      measured.summed_share = static_cast<float>(totals.z);
    }
  }

  /// Sets what the pixels say of the spot, and gives the derivative of their weighted loss by ln of
  /// its photons. The scratch then has each pixel's weight, and the derivative by its model.
  EXABRAGG_INLINE double conclude(const fit::BoxSolution& solution, MeasuredSpot& measured) const {
    fit::Quadratic<true> fisher{};
    Vec3 moments{};
    Vec3 others{}; // The excess, its variance and the derivative.
    grid_.for_each(worker_, [&](int pixel, Vec3 offset) {
      const double observed = observed_[pixel];
      const double share = scratch_.profile[pixel];
      const double model =
          solution.photons * share + scratch_.by_pixel[pixel] + dot(solution.plane, offset);
      scratch_.profile[pixel] = scratch_.by_pixel[pixel] = 0;
      if (std::isnan(observed)) {
        return;
      }
      const double photons = physics::greater(model, 0.0);
      const double variance = photons + dark_variance();
      const double by_model = weight_ * likelihood_.misfit(model, observed).derivative;
      fisher.add(fit::squares_misfit(model, observed, variance), offset, share);
      moments = multiply_add(share, offset, moments);
      // The half photon keeps a stray count on no background from dominating.
      const double per_variance = 1 / (variance + 0.5);
      others = others + Vec3{per_variance * (physics::square(observed - model) - variance),
                             physics::square(per_variance) * (2 * variance * variance + photons),
                             by_model * share * solution.photons};
      scratch_.profile[pixel] = static_cast<float>(weight_ / variance);
      scratch_.by_pixel[pixel] = static_cast<float>(by_model);
    });
    fisher.sum_over(worker_);
    moments = worker_.sum_over_threads(moments);
    others = worker_.sum_over_threads(others);
    worker_.share(grid_.padded() - grid_.count(), [&](int i) {
      scratch_.profile[grid_.count() + i] = scratch_.by_pixel[grid_.count() + i] = 0;
    });
    measured.background = static_cast<float>(solution.plane.x);
    measured.excess = static_cast<float>(others.x);
    measured.excess_deviation = static_cast<float>(physics::root(others.y));
    if (const fit::Misfit line = fisher.along_factor();
        moments.x > 1e-6 && line.curvature > 1e-30) {
      measured.photons = static_cast<float>(solution.photons - line.derivative / line.curvature);
      measured.variance = static_cast<float>(1 / line.curvature);
      measured.share = static_cast<float>(moments.x);
      measured.fast = static_cast<float>(moments.y / moments.x + 0.5 * grid_.width);
      measured.slow = static_cast<float>(moments.z / moments.x + 0.5 * grid_.height);
    }
    return others.z;
  }

private:
  /// The variance of a pixel without photons. Its floor keeps that pixel's weight finite.
  [[nodiscard]] EXABRAGG_INLINE double dark_variance() const {
    return physics::greater(likelihood_.read_variance, 0.01);
  }

  const Worker& worker_;
  Scratch& scratch_;
  Grid grid_;
  const float* observed_;
  fit::Likelihood likelihood_;
  double weight_;
};

} // namespace exabragg::refine
