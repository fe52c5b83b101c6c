// The lanes that one thread holds: one on a GPU, a vector register's on a CPU. No lane here needs
// another's values, so these kernels are plain ranges of threads.
#pragma once

#include "simtbx/device/worker.hpp"
#include "simtbx/physics/functions.hpp"

namespace exabragg::response {

using device::lanes_per_thread;
using device::PerLane;
using device::Worker;
using physics::greater;
using physics::lesser;

/// How many threads make a row of device::lanes.
inline constexpr int threads_per_row = device::lanes / lanes_per_thread;

/// Whether test(l) holds for any of this thread's lanes.
template <class Test> EXABRAGG_INLINE bool any_lane(Test test) {
  if constexpr (device::on_gpu) {
    return test(0);
  } else {
    return Worker::any(test);
  }
}

} // namespace exabragg::response
