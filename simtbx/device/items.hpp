// Kernels whose items are independent, long and uneven. Workers take them a few at a time, so a
// short list still spreads over the whole device.
#pragma once

#include "simtbx/device/worker.hpp"
#include "simtbx/physics/one_thread.hpp"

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

/// The threads that share out one item's work.
struct WorkersThreads {
  static constexpr int count = worker_threads;

  const Worker& worker;

  [[nodiscard]] EXABRAGG_INLINE int rank() const { return worker.thread(); }
  /// Every thread gets the sum of what each of them holds.
  template <class Real> [[nodiscard]] EXABRAGG_INLINE Real sum(Real value) const {
    return worker.sum_over_threads(value);
  }
};

template <class Body> struct EachSharedItem {
  Body body;
  std::int64_t* taken;

  EXABRAGG_INLINE void operator()(const Worker& worker) const {
    constexpr int together = on_gpu ? 1 : 16;
    const std::int64_t count = body.count();
    for (std::int64_t first = 0; (first = worker.take(taken, together)) < count;) {
      for (int i = 0; i < together && first + i < count; ++i) {
        body(WorkersThreads{worker}, first + i);
      }
    }
  }
};

template <class Body> struct UnsharedItem {
  Body body;

  [[nodiscard]] EXABRAGG_INLINE std::int64_t count() const { return body.count(); }
  EXABRAGG_INLINE void operator()(std::int64_t number) const { body(physics::OneThread{}, number); }
};

/// Queues body(threads, i) for i < body.count(). With `together`, the threads are a whole worker's.
template <int registers, class Body>
void launch_shared_items(const std::string& label, std::int64_t* taken, const Body& body,
                         bool together) {
  if constexpr (worker_threads > 1) {
    if (!together) {
      return launch_items<registers>(label, taken, UnsharedItem<Body>{body});
    }
  }
  launch_workers<registers>(label, EachSharedItem<Body>{body, taken});
}

} // namespace exabragg::device
