// A third memory policy, which the library knows nothing of: one rectangle of one panel, by rows.
#pragma once

#include "simtbx/simulator.hpp"

struct Rectangle {
  exabragg::PixelBox box;

  Rectangle(const exabragg::Detector& /*detector*/, exabragg::PixelBox wanted) : box(wanted) {}

  [[nodiscard]] EXABRAGG_INLINE int width() const { return box.fast_end - box.fast_begin; }
  [[nodiscard]] std::int64_t tile_count() const { return box.slow_end - box.slow_begin; }
  [[nodiscard]] std::int64_t slot_count() const { return tile_count() * width(); }
  [[nodiscard]] static std::size_t index_bytes() { return 0; }
  [[nodiscard]] Rectangle indexing() const { return *this; }

  [[nodiscard]] EXABRAGG_INLINE exabragg::Tile tile(std::int64_t row) const {
    const int slow = box.slow_begin + static_cast<int>(row);
    return {{box.panel, box.fast_begin, box.fast_end, slow, slow + 1}, width(), 0, row * width()};
  }
  [[nodiscard]] static EXABRAGG_INLINE exabragg::Item item(const exabragg::Tile& tile, int i) {
    return {tile.box.slow_begin, tile.box.fast_begin + i, tile.first + i};
  }
};
