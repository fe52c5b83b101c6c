// The lanes that one thread holds: one on a GPU, a vector register's on a CPU. No lane here needs
// another's values, so these kernels are plain ranges of threads.
#pragma once

#include "simtbx/device/lanes.hpp"
#include "simtbx/physics/functions.hpp"

namespace exabragg::response {

using device::any_in_thread;
using device::each_lane;
using device::lanes_per_thread;
using device::PerLane;
using physics::greater;
using physics::lesser;

/// This many threads make a row of device::lanes.
inline constexpr int threads_per_row = device::worker_threads;

/// The place within its row of the first lane of a launch's `thread`.
EXABRAGG_INLINE int first_lane(std::int64_t thread) {
  return static_cast<int>(thread % threads_per_row) * lanes_per_thread;
}

} // namespace exabragg::response
