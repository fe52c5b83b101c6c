// A counter's losses, by the two textbook models. A `load` is a rate of photons
// times the dead time. A counter that can be paralysed counts the share exp(-load) of its photons,
// and another counts 1 / (1 + load). The source is continuous: bunches are neglected.
#pragma once

#include "simtbx/model/timing.hpp"
#include "simtbx/physics/functions.hpp"

namespace exabragg::physics {

EXABRAGG_INLINE float counted_share(DeadTime dead, float load) {
  return dead.paralysable ? decay(load) : reciprocal(1 + load);
}

/// The least steady load of which so much is counted, over that `counted` load.
EXABRAGG_INLINE float correction(DeadTime dead, float counted) {
  if (!dead.paralysable) {
    return reciprocal(greater(1 - counted, 1e-6F));
  }
  // Newton's method climbs to the root from below. It is slow only at the top of the curve.
  float factor = 1;
  for (int round = 0; round < 16; ++round) {
    const float load = factor * counted;
    const float step = (reciprocal(decay(load)) - factor) * reciprocal(greater(1 - load, 1e-3F));
    factor += step;
    if (step < 1e-4F) {
      break;
    }
  }
  return factor;
}

} // namespace exabragg::physics
