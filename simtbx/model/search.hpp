// Bisection for the host and the device; the standard algorithms do not run on a GPU.
#pragma once

#include "simtbx/model/linear.hpp"

namespace exabragg {

/// The last i < count for which holds(i), or 0. `holds` must be true first and then false.
template <class Test> EXABRAGG_INLINE int last_where(int count, Test holds) {
  int first = 0;
  while (count > 1) {
    const int half = count / 2;
    first += holds(first + half) ? half : 0;
    count -= half;
  }
  return first;
}

} // namespace exabragg
