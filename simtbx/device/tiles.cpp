#include "simtbx/device/tiles.hpp"

#include "simtbx/model/error.hpp"

#include <limits>

namespace exabragg::device {

TileRoom::TileRoom(std::int64_t count, std::int64_t slots)
    : count_(count), mean_items_(count > 0 ? (slots + count - 1) / count : 0) {
  exabragg::detail::require_count("the list of tiles", static_cast<std::size_t>(count), 0,
                                  std::numeric_limits<std::uint32_t>::max());
  if (is_gpu()) {
    lit_ = Memory("tiles", static_cast<std::size_t>(count) * sizeof(std::uint32_t));
  }
}

Tiles TileRoom::tiles_of(std::size_t shots) {
  const std::int64_t count = count_ * static_cast<std::int64_t>(shots);
  if (is_gpu()) {
    lit_.reserve("tiles", static_cast<std::size_t>(count) * sizeof(std::uint32_t));
  }
  return {count, tiles().lit, mean_items_};
}

} // namespace exabragg::device
