// Follows the kernels of one rendering from the host, for a caller who shows their progress and may
// call them off.
#pragma once

#include "simtbx/device/runtime.hpp"
#include "simtbx/render/stage.hpp"

#include <mutex>

namespace exabragg {

/// Is told which `terms` are being summed, such as "spots", and what `share` of their tiles has
/// been begun. The terms are empty until the first kernel starts. If it throws, the rendering
/// stops.
using Watcher = std::function<void(std::string_view terms, double share)>;

namespace render {

/// What the host needs to know of a kernel to follow it.
struct Launch {
  std::string_view label;
  Queue* queue;
  std::int64_t tiles;
  bool listed; ///< The queue counts the tiles, in place of `tiles`.
  int shares;  ///< Each tile is taken so many times.
};

class Monitor final : public device::Watch {
public:
  explicit Monitor(const Watcher& watcher) : watcher_(watcher) {}

  /// Call this before the kernel is queued.
  void follow(const Launch& launch, const Scene& scene);

  void poll() override;
  void stop() override;

private:
  [[nodiscard]] std::span<const Launch> launched();

  const Watcher& watcher_;
  std::mutex mutex_; ///< A CPU's kernels are launched by another thread than the one that polls.
  std::array<Launch, Work::queue_count> launches_{};
  std::size_t count_ = 0;
  std::int64_t* stopped_ = nullptr;
};

} // namespace render
} // namespace exabragg
