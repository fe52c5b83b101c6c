// Bisection for the host and the device; the standard algorithms do not run on a GPU.
#pragma once

#include "simtbx/model/linear.hpp"

namespace exabragg {

/// The last i < count for which holds(i), or 0. `holds` must be true first and then false. Each
/// step cuts the range so many `ways`: several reads at once take a GPU no longer than one.
template <int ways = 2, class Test> EXABRAGG_INLINE int last_where(int count, Test holds) {
  const int last = count - 1;
  int found = 0;
  while (count > 1) {
    const int from = found;
    count = (count - 1) / ways + 1;
    for (int way = 1; way < ways; ++way) {
      const int tried = way * count < last - from ? from + way * count : last;
      found = holds(tried) ? tried : found;
    }
  }
  return found;
}

} // namespace exabragg
