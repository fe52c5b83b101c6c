// Follows the kernels of one rendering from the host, for a caller who shows their progress and may
// call them off.
#pragma once

#include "simtbx/device/task.hpp"
#include "simtbx/device/tiles.hpp"

#include <mutex>
#include <vector>

namespace exabragg {

/// Is told which `terms` are being summed, such as "spots", and what `share` of their tiles has
/// been begun. The terms are empty until the first kernel starts. If it throws, the rendering
/// stops.
using Watcher = std::function<void(std::string_view terms, double share)>;

namespace device {

/// What the host needs to know of a kernel to follow it.
struct Launch {
  std::string_view label;
  Queue* queue;
  std::int64_t tiles;
  bool listed; ///< The queue counts the tiles, in place of `tiles`.
  int shares;  ///< Each tile is taken so many times.
  std::int64_t* stopped;
};

/// But for follow(), call its members as peek() asks, and only until the kernels end.
class Monitor {
public:
  struct Progress {
    std::string_view terms;
    double share = 0;
  };

  /// Call this before the kernel is queued.
  void follow(const Launch& launch);

  /// Waits within run() for work that has been queued, while `watcher` is told of the progress.
  void wait_for(const Event& event);
  /// Until the rendering has been queued, it is called as Watch::poll() is.
  Watcher watcher;

  [[nodiscard]] Progress progress();
  void stop();

private:
  [[nodiscard]] std::vector<Launch> launched();

  std::mutex mutex_; ///< A CPU's kernels are launched by another thread than the one that polls.
  std::vector<Launch> launches_;
  std::chrono::steady_clock::time_point told_ = std::chrono::steady_clock::now();
};

/// Work that fills a result.
struct Rendering {
  Monitor monitor;
  Task task{[this] { monitor.stop(); }};
  double host_seconds = 0;           ///< The time before the device could begin.
  std::shared_ptr<Rendering> source; ///< It filled the values that this one is made from.

  /// Returns once the work has ended. It throws if the device failed, or the watcher throws.
  void wait(const Watcher& watcher);
  /// The time that it and its source took, once they have ended.
  [[nodiscard]] double seconds() const {
    return host_seconds + task.seconds() + (source ? source->seconds() : 0);
  }
  [[nodiscard]] bool called_off() const {
    return task.called_off() || (source && source->called_off());
  }
};

} // namespace device
} // namespace exabragg
