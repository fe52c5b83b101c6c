// When a spot's photons reach each pixel, during a frame of a scan. Times run from 0 to 1 over the
// frame.
#pragma once

#include "simtbx/scene/scene.hpp"

namespace exabragg::spots {

/// One Gaussian in time and place: the rate of photons is exp(`log_peak` - |miss|² / 2), where the
/// vector `miss` is linear in both.
struct Transit {
  float time, x, y; ///< The miss is `offset` here.
  scene::Vec3f offset, per_time, per_x, per_y;
  float log_peak;
  float begin, end; ///< Those of the spot's step of the scan.

  /// At `time`.
  [[nodiscard]] EXABRAGG_INLINE scene::Vec3f miss_at(float fast, float slow) const {
    return multiply_add(fast - x, per_x, multiply_add(slow - y, per_y, offset));
  }
};

} // namespace exabragg::spots
