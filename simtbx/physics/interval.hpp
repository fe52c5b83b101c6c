#pragma once

#include "simtbx/physics/functions.hpp"

namespace exabragg::physics {

/// Empty where low > high.
struct Interval {
  float low, high;

  [[nodiscard]] EXABRAGG_INLINE bool empty() const { return low > high; }
  [[nodiscard]] EXABRAGG_INLINE float length() const { return greater(high - low, 0.0F); }
  [[nodiscard]] EXABRAGG_INLINE float at(float share) const {
    return std::fma(share, length(), low);
  }
  [[nodiscard]] EXABRAGG_INLINE Interval within(Interval other) const {
    return {greater(low, other.low), lesser(high, other.high)};
  }
};

} // namespace exabragg::physics
