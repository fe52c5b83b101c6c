// Kernels whose items are independent, long and uneven. Workers take them a few at a time, so a
// short list still spreads over the whole device.
#pragma once

#include "simtbx/device/worker.hpp"

namespace exabragg::device {

/// Reads a word that other threads change by atomic operations.
template <class T> EXABRAGG_INLINE T shared_value(const T& word) {
  return *static_cast<const volatile T*>(&word);
}

template <class Body> struct EachItem {
  /// A CPU's threads would otherwise meet too often at the counter.
  static constexpr int taken_together = on_gpu ? lanes : 64;

  Body body;
  std::int64_t* taken;

  EXABRAGG_INLINE void operator()(const Worker& worker) const {
    const std::int64_t count = body.count();
    for (std::int64_t first = 0; (first = worker.take(taken, taken_together)) < count;) {
      for (int i = worker.thread(); i < taken_together && first + i < count; i += worker_threads) {
        body(first + i);
      }
    }
  }
};

/// Queues body(i) for i < body.count(), which is read on the device. `taken` must be 0 by then.
template <int registers, class Body>
void launch_items(const std::string& label, std::int64_t* taken, const Body& body) {
  launch_workers<registers>(label, EachItem<Body>{body, taken});
}

} // namespace exabragg::device
