// Any policy's pixels, once for each of several shots. Tiles and slots run through the shots in
// turn.
#pragma once

#include "policies/memory_policy.hpp"

namespace exabragg::detail {

/// What one shot has.
struct Strides {
  std::uint32_t tiles = ~0U;
  std::int64_t slots = 0; ///< 0 for a policy whose own tiles name their shots.
};

template <PixelIndexing Indexing> struct Batch {
  Indexing each;
  Strides strides;

  [[nodiscard]] EXABRAGG_INLINE Tile tile(std::int64_t number) const {
    const auto place = static_cast<std::uint32_t>(number);
    const std::uint32_t shot = place < strides.tiles ? 0 : place / strides.tiles;
    Tile tile = each.tile(number - std::int64_t{shot} * strides.tiles);
    tile.shot += static_cast<int>(shot);
    return tile;
  }

  [[nodiscard]] EXABRAGG_INLINE Item item(const Tile& tile, int i) const {
    Item item = each.item(tile, i);
    item.slot += tile.shot * strides.slots;
    return item;
  }
};

} // namespace exabragg::detail
