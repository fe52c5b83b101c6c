// From the loss's derivatives by pixels to those by a patch's members, and on to what moves the
// patch.
#pragma once

#include "simtbx/fit/dual.hpp"
#include "simtbx/physics/pixel_share.hpp"
#include "simtbx/physics/scattering.hpp"

namespace exabragg::fit {

using LaneDerivatives = physics::Patch<device::PerLane<float>>;

/// Adds the derivatives of one pixel's share, but for that by the mass, to lane `l`.
EXABRAGG_INLINE void add_derivatives(LaneDerivatives& sums, int l, float weight,
                                     const physics::ShareDerivatives& derivatives) {
  sums.x[l] += weight * derivatives.x;
  sums.y[l] += weight * derivatives.y;
  sums.xx[l] += weight * derivatives.xx;
  sums.xy[l] += weight * derivatives.xy;
  sums.yy[l] += weight * derivatives.yy;
}

EXABRAGG_INLINE physics::ShareDerivatives sum_over_lanes(const device::Worker& worker,
                                                         const LaneDerivatives& sums) {
  return {worker.sum_over_lanes(sums.mass), worker.sum_over_lanes(sums.x),
          worker.sum_over_lanes(sums.y),    worker.sum_over_lanes(sums.xx),
          worker.sum_over_lanes(sums.xy),   worker.sum_over_lanes(sums.yy)};
}

/// The loss's derivative at `place` of the dual numbers. `by` has its derivatives for a mass of 1.
EXABRAGG_INLINE double chained(const physics::ShareDerivatives& by,
                               const physics::Patch<Dual>& patch, double mass, int place) {
  return by.mass * patch.mass.derivative(place) +
         mass * (by.x * patch.x.derivative(place) + by.y * patch.y.derivative(place) +
                 by.xx * patch.xx.derivative(place) + by.xy * patch.xy.derivative(place) +
                 by.yy * patch.yy.derivative(place));
}

/// The patch without its derivatives.
EXABRAGG_INLINE physics::Patch<double> value_of(const physics::Patch<Dual>& patch) {
  const auto plain = [](const Dual& number) { return static_cast<double>(number); };
  return {plain(patch.mass), plain(patch.x),  plain(patch.y),
          plain(patch.xx),   plain(patch.xy), plain(patch.yy)};
}

} // namespace exabragg::fit
