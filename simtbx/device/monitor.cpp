#include "simtbx/device/monitor.hpp"

#include <algorithm>

namespace exabragg::device {

void Monitor::follow(const Launch& launch) {
  const std::scoped_lock lock(mutex_);
  launches_.push_back(launch);
}

std::vector<Launch> Monitor::launched() {
  const std::scoped_lock lock(mutex_);
  return launches_;
}

Monitor::Progress Monitor::progress() {
  Progress now;
  // Kernels run in turn, so the last that has taken a tile is at work.
  for (const Launch& launch : launched()) {
    if (const std::int64_t taken = peek(&launch.queue->taken); taken > 0) {
      const std::int64_t tiles = launch.listed ? peek(&launch.queue->listed) : launch.tiles;
      now = {launch.label.substr(launch.label.rfind(':') + 1),
             static_cast<double>(taken) /
                 static_cast<double>(std::max(tiles * launch.shares, taken))};
    }
  }
  return now;
}

void Monitor::wait_for(const Event& event) {
  const std::function<void()> tell = [this] {
    told_ = std::chrono::steady_clock::now();
    const Progress now = progress();
    poll_within_run([&] { watcher(now.terms, now.share); });
  };
  if (watcher && std::chrono::steady_clock::now() - told_ > std::chrono::milliseconds(100)) {
    tell(); // Many short waits add up.
  }
  event.wait(watcher ? tell : nullptr);
}

void Monitor::stop() {
  constexpr std::int64_t beyond_every_tile = std::int64_t{1} << 62;
  for (const Launch& launch : launched()) {
    poke(&launch.queue->taken, beyond_every_tile);
    poke(launch.stopped, 1);
  }
}

void Rendering::wait(const Watcher& watcher) {
  if (source) {
    source->wait(watcher);
  }
  const std::function<void()> tell = [&] {
    const auto [terms, share] =
        compute([this] { return task.ended() ? Monitor::Progress() : monitor.progress(); });
    watcher(terms, share);
  };
  task.wait(watcher ? tell : nullptr);
}

} // namespace exabragg::device
