// How the workers of one kernel share out its tiles.
#pragma once

#include "simtbx/device/memory.hpp"

namespace exabragg::device {

/// How one kernel's workers share out its tiles. Both start at 0.
struct Queue {
  std::int64_t listed, taken;
};

/// A policy's tiles.
struct Tiles {
  std::int64_t count = 0;
  std::uint32_t* lit = nullptr; ///< On a GPU, room to list them all.
  std::int64_t mean_items = 0;  ///< Rounded up.
};

/// Owns the memory of Tiles.
class TileRoom {
public:
  TileRoom() = default;
  /// For a policy of so many tiles and slots.
  TileRoom(std::int64_t count, std::int64_t slots);

  /// Those of one shot.
  [[nodiscard]] Tiles tiles() const {
    return {count_, lit_.as<std::uint32_t>().data(), mean_items_};
  }
  /// Those of several, for which it makes room.
  Tiles tiles_of(std::size_t shots);

private:
  std::int64_t count_ = 0, mean_items_ = 0;
  Memory lit_;
};

} // namespace exabragg::device
