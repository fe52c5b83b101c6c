// From the loss's slopes by pixels to those by a patch's members, and on to what moves the patch.
#pragma once

#include "simtbx/device/worker.hpp"
#include "simtbx/physics/pixel_share.hpp"

namespace exabragg::fit {

using LaneSlopes = physics::Patch<device::PerLane<float>>;

/// Adds the slopes of one pixel's share, but for that by the mass, to lane `l`.
EXABRAGG_INLINE void add_slopes(LaneSlopes& sums, int l, float weight,
                                const physics::ShareSlopes& slopes) {
  sums.x[l] += weight * slopes.x;
  sums.y[l] += weight * slopes.y;
  sums.xx[l] += weight * slopes.xx;
  sums.xy[l] += weight * slopes.xy;
  sums.yy[l] += weight * slopes.yy;
}

EXABRAGG_INLINE physics::ShareSlopes sum_over_lanes(const device::Worker& worker,
                                                    const LaneSlopes& sums) {
  return {worker.sum_over_lanes(sums.mass), worker.sum_over_lanes(sums.x),
          worker.sum_over_lanes(sums.y),    worker.sum_over_lanes(sums.xx),
          worker.sum_over_lanes(sums.xy),   worker.sum_over_lanes(sums.yy)};
}

/// The loss's slope at `place` of the dual numbers. `by` has its slopes for a mass of 1.
template <class Dual>
EXABRAGG_INLINE double chained(const physics::ShareSlopes& by, const physics::Patch<Dual>& patch,
                               double mass, int place) {
  return by.mass * patch.mass.slope(place) +
         mass * (by.x * patch.x.slope(place) + by.y * patch.y.slope(place) +
                 by.xx * patch.xx.slope(place) + by.xy * patch.xy.slope(place) +
                 by.yy * patch.yy.slope(place));
}

/// The patch without its slopes.
template <class Dual>
EXABRAGG_INLINE physics::Patch<double> value_of(const physics::Patch<Dual>& patch) {
  const auto plain = [](const Dual& number) { return static_cast<double>(number); };
  return {plain(patch.mass), plain(patch.x),  plain(patch.y),
          plain(patch.xx),   plain(patch.xy), plain(patch.yy)};
}

} // namespace exabragg::fit
