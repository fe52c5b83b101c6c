#pragma once

#include "simtbx/device/vendor.hpp"

namespace exabragg::physics {

/// The threads that share out a sum, where there is only one.
struct OneThread {
  static constexpr int count = 1;

  static EXABRAGG_INLINE int rank() { return 0; }
  /// Every thread gets the sum of what each of them holds.
  template <class Real> static EXABRAGG_INLINE Real sum(Real value) { return value; }
};

} // namespace exabragg::physics
