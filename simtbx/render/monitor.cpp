#include "simtbx/render/monitor.hpp"

#include "simtbx/device/sideline.hpp"

#include <algorithm>

namespace exabragg::render {

void Monitor::follow(const Launch& launch, const Scene& scene) {
  const std::scoped_lock lock(mutex_);
  if (count_ == 0) {
    stopped_ = scene.stopped;
  }
  launches_.at(count_++) = launch;
}

std::span<const Launch> Monitor::launched() {
  const std::scoped_lock lock(mutex_);
  return std::span(launches_).first(count_);
}

void Monitor::poll() {
  std::string_view terms;
  double share = 0;
  // Kernels run in turn, so the last that has taken a tile is at work.
  for (const Launch& launch : launched()) {
    if (const std::int64_t taken = device::peek(&launch.queue->taken); taken > 0) {
      const std::int64_t tiles = launch.listed ? device::peek(&launch.queue->listed) : launch.tiles;
      terms = launch.label.substr(launch.label.rfind(':') + 1);
      share =
          static_cast<double>(taken) / static_cast<double>(std::max(tiles * launch.shares, taken));
    }
  }
  watcher_(terms, share);
}

void Monitor::stop() {
  constexpr std::int64_t beyond_every_tile = std::int64_t{1} << 62;
  for (const Launch& launch : launched()) {
    device::poke(&launch.queue->taken, beyond_every_tile);
    device::poke(stopped_, 1);
  }
}

} // namespace exabragg::render
