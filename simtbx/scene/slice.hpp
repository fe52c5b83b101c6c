#pragma once

#include "simtbx/physics/functions.hpp"

namespace exabragg::scene {

/// A run of records in one of the Scene's lists.
struct Slice {
  int first, count;

  [[nodiscard]] EXABRAGG_INLINE int end() const { return first + count; }
  [[nodiscard]] EXABRAGG_INLINE bool holds(int i) const {
    return static_cast<unsigned>(i - first) < static_cast<unsigned>(count);
  }
  /// The part that is also in `other`; its count may be negative.
  [[nodiscard]] EXABRAGG_INLINE Slice within(Slice other) const {
    const int from = physics::greater(first, other.first);
    return {from, physics::lesser(end(), other.end()) - from};
  }
};

} // namespace exabragg::scene
