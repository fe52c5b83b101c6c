// Lanes for kernels in which no pixel needs another's values, and which are therefore plain ranges
// of threads. A GPU's thread holds one lane, as in a worker. A CPU's holds several vectors of them,
// since the long chain of steps of one vector would leave its units idle.
#pragma once

#include "simtbx/device/lanes.hpp"

namespace exabragg::device::wide {

inline constexpr int threads_per_row = worker_threads;
inline constexpr int lanes_per_row = threads_per_row == 1 ? 64 : lanes;
inline constexpr int lanes_per_thread = lanes_per_row / threads_per_row;

template <class T> using PerLane = std::array<T, lanes_per_thread>;

/// The place within its row of the first lane of a launch's `thread`.
EXABRAGG_INLINE int first_lane(std::int64_t thread) {
  return static_cast<int>(static_cast<unsigned>(thread) % threads_per_row) * lanes_per_thread;
}

template <class Body> EXABRAGG_INLINE void each_lane(Body body) {
  device::each_lane<lanes_per_thread>(body);
}

/// Whether test(l) holds for any of this thread's lanes.
template <class Test> EXABRAGG_INLINE bool any_in_thread(Test test) {
  if constexpr (lanes_per_thread == 1) {
    return test(0);
  } else {
    PerLane<int> holds;
    each_lane([&](int l) { holds[l] = test(l) ? 1 : 0; });
    int any = 0;
    for (const int each : holds) {
      any |= each;
    }
    return any != 0;
  }
}

} // namespace exabragg::device::wide
