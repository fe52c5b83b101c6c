// Lists of pixels, sorted into tiles and kept on the device in 6 bytes a pixel.
#pragma once

#include "policies/memory_policy.hpp"
#include "simtbx/device/memory.hpp"

#include <vector>

namespace exabragg {

class PixelList {
public:
  /// From the corner of the tile's box.
  struct Offset {
    std::uint8_t fast, slow;
  };

  struct Indexing {
    std::span<const Tile> tiles;
    std::span<const Offset> offsets;
    std::span<const std::uint32_t> slots;

    [[nodiscard]] EXABRAGG_INLINE Tile tile(std::int64_t number) const { return tiles[number]; }
    [[nodiscard]] EXABRAGG_INLINE Item item(const Tile& tile, int i) const {
      const Offset offset = offsets[tile.first + i];
      return {tile.box.slow_begin + offset.slow, tile.box.fast_begin + offset.fast,
              slots[tile.first + i]};
    }
  };

  [[nodiscard]] std::int64_t slot_count() const { return std::ssize(indexing().slots); }
  [[nodiscard]] std::int64_t tile_count() const { return std::ssize(indexing().tiles); }
  [[nodiscard]] std::size_t index_bytes() const { return offsets_.size() + slots_.size(); }
  [[nodiscard]] Indexing indexing() const {
    return {tiles_.as<const Tile>(), offsets_.as<const Offset>(), slots_.as<const std::uint32_t>()};
  }

protected:
  /// One list of flat indices for each shot; slots run through them in turn. Throws InputError.
  PixelList(const Detector& detector, std::span<const std::span<const std::int64_t>> shots);

  /// Of a shot, or of the end.
  [[nodiscard]] std::size_t first_tile(std::size_t shot) const { return first_tiles_[shot]; }

private:
  std::vector<std::size_t> first_tiles_{0};
  device::Memory tiles_, offsets_, slots_;
};

} // namespace exabragg
