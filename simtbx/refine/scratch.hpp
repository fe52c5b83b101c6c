// What a worker's threads share while they work on one spot, and the box's pixels as lanes.
#pragma once

#include "simtbx/device/worker.hpp"
#include "simtbx/refine/records.hpp"
#include "simtbx/spots/divider.hpp"
#include "simtbx/spots/outline.hpp"
#include "simtbx/spots/patches.hpp"

namespace exabragg::refine {

using device::each_lane;
using device::PerLane;
using device::Worker;

/// A spot's shape has so many numbers: ln of its photons, its centre and its covariance.
inline constexpr int shape_count = 6;

struct Scratch : device::Scratch {
  spots::Pairing pairing;
  spots::Division division;
  /// The spot's share in each pixel, and later each pixel's weight in the curvature.
  alignas(64) std::array<float, most_box_pixels> profile;
  /// The other spots' photons in each pixel, and later the loss's derivative by each pixel.
  alignas(64) std::array<float, most_box_pixels> by_pixel;
  std::array<std::array<double, variable_count>, shape_count> shape_derivatives;
};

/// The pixels of a box, row by row. Places are in pixels from its corner.
struct Grid {
  int width, height;

  static EXABRAGG_INLINE Grid of(const PixelBox& box) {
    return {box.fast_end - box.fast_begin, box.slow_end - box.slow_begin};
  }
  [[nodiscard]] EXABRAGG_INLINE int count() const { return width * height; }
  /// The count, rounded up to whole rows of lanes.
  [[nodiscard]] EXABRAGG_INLINE int padded() const {
    return (count() + device::lanes - 1) / device::lanes * device::lanes;
  }

  /// Calls visit(pixel, l, x, y) for at least the pixels that a patch reaches, with their centres.
  /// A pixel always goes to the same lane, and may be one of the padding.
  template <class Visit>
  EXABRAGG_INLINE void for_each_near(const Worker& worker, const physics::Patch<double>& patch,
                                     Visit visit) const {
    using physics::greater, physics::lesser;
    const double reach = spots::reach_in_deviations * physics::root(patch.yy);
    const auto row_at = [&](double y) {
      return static_cast<int>(lesser(greater(y, 0.0), static_cast<double>(height)));
    };
    const int end = row_at(patch.y + reach + 1) * width;
    const int columns = width;
    const float per_width = 1.0F / static_cast<float>(width);
    for (int first = row_at(patch.y - reach) * width / device::lanes * device::lanes; first < end;
         first += device::lanes) {
      each_lane([&](int l) {
        const int pixel = first + worker.lane(l);
        const auto row = static_cast<int>((static_cast<float>(pixel) + 0.5F) * per_width);
        visit(pixel, l, static_cast<float>(pixel - row * columns) + 0.5F,
              static_cast<float>(row) + 0.5F);
      });
    }
  }

  /// The same for every pixel.
  template <class Visit> EXABRAGG_INLINE void for_all(const Worker& worker, Visit visit) const {
    for_each_near(worker, {0, 0, 0, 0, 0, 1e6}, visit);
  }

  /// Calls visit(pixel, offset) for each of this thread's pixels. The offset is (1, x, y), from the
  /// middle of the box.
  template <class Visit> EXABRAGG_INLINE void for_each(const Worker& worker, Visit visit) const {
    int row = 0;
    for (int pixel = worker.thread(); pixel < count(); pixel += device::worker_threads) {
      while (pixel >= (row + 1) * width) {
        ++row;
      }
      visit(pixel, Vec3{1, pixel - row * width - 0.5 * (width - 1), row - 0.5 * (height - 1)});
    }
  }
};

/// Calls use(patch, share) with a patch that float32 can place, and what finds its shares.
template <class Use> EXABRAGG_INLINE void with_share_of(physics::Patch<double> patch, Use use) {
  constexpr double least_variance = 1e-8;
  patch.xx = physics::greater(patch.xx, 0.0) + least_variance;
  patch.yy = physics::greater(patch.yy, 0.0) + least_variance;
  const double narrowest2 =
      0.5 * (patch.xx + patch.yy) -
      physics::root(physics::square(0.5 * (patch.xx - patch.yy)) + physics::square(patch.xy));
  spots::with_share<float>(spots::sharpness_of(static_cast<float>(narrowest2)), [&](auto kind) {
    using Share = decltype(kind)::type;
    use(patch, Share(Share::shape_of(patch)));
  });
}

} // namespace exabragg::refine
