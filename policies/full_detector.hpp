// Every pixel. A pixel's slot is its flat index, and tiles are computed, not stored.
#pragma once

#include "policies/memory_policy.hpp"
#include "simtbx/device/memory.hpp"
#include "simtbx/model/search.hpp"

#include <algorithm>

namespace exabragg {

class FullDetector {
public:
  static constexpr int side = 16;

  struct PanelTiles {
    std::int64_t first_tile, first_slot;
    int width, height;
  };

  struct Indexing {
    static constexpr bool slots_are_pixels = true;

    std::span<const PanelTiles> panels;

    [[nodiscard]] EXABRAGG_INLINE Tile tile(std::int64_t number) const {
      const int panel = last_where(static_cast<int>(panels.size()), [&](int candidate) {
        return panels[candidate].first_tile <= number;
      });
      const PanelTiles& tiles = panels[panel];
      const auto across = static_cast<unsigned>(tiles.width + side - 1) / side;
      const auto within = static_cast<unsigned>(number - tiles.first_tile);
      const int fast = static_cast<int>(within % across) * side;
      const int slow = static_cast<int>(within / across) * side;
      const PixelBox box{panel, fast, std::min(fast + side, tiles.width), slow,
                         std::min(slow + side, tiles.height)};
      return {box, (box.fast_end - fast) * (box.slow_end - slow), 0, tiles.first_slot};
    }

    /// A whole tile is walked in blocks of 4 x 4 pixels; one cut by the panel's edge, by rows.
    [[nodiscard]] EXABRAGG_INLINE Item item(const Tile& tile, int i) const {
      int fast = (i & 3) | (i >> 2 & 12);
      int slow = (i >> 2 & 3) | (i >> 4 & 12);
      if (tile.items != side * side) {
        const int width = tile.box.fast_end - tile.box.fast_begin;
        fast = i % width;
        slow = i / width;
      }
      fast += tile.box.fast_begin;
      slow += tile.box.slow_begin;
      return {slow, fast, tile.first + std::int64_t{slow} * panels[tile.box.panel].width + fast};
    }
  };

  explicit FullDetector(const Detector& detector);

  [[nodiscard]] std::int64_t slot_count() const { return slot_count_; }
  [[nodiscard]] std::int64_t tile_count() const { return tile_count_; }
  [[nodiscard]] static std::size_t index_bytes() { return 0; }
  [[nodiscard]] Indexing indexing() const { return {panels_.as<const PanelTiles>()}; }

private:
  std::int64_t slot_count_;
  std::int64_t tile_count_ = 0;
  device::Memory panels_;
};

} // namespace exabragg
