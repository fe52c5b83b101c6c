// The continuous method renders a panel in squares of 16 x 16 pixels, on a grid that starts at the
// panel's origin. Which spots a pixel sums, and in what order, depends on its square and never on a
// policy's tiles, so it has the same bits under every policy.
#pragma once

#include "simtbx/model/limits.hpp"
#include "simtbx/scene/exposed_panel.hpp"

namespace exabragg::spots {

using namespace scene;

struct alignas(4) Square {
  static constexpr int side = 16;
  static constexpr int pixels = side * side;
  static_assert(limits::panel_side / side < 0xFFFF);

  std::uint16_t column, row; ///< They count from 1, so that `Square{}` is no square.

  static EXABRAGG_INLINE Square holding(int fast, int slow) {
    return {static_cast<std::uint16_t>(static_cast<unsigned>(fast) / side + 1),
            static_cast<std::uint16_t>(static_cast<unsigned>(slow) / side + 1)};
  }
  /// Its first pixel.
  [[nodiscard]] EXABRAGG_INLINE int fast() const { return (column - 1) * side; }
  [[nodiscard]] EXABRAGG_INLINE int slow() const { return (row - 1) * side; }

  [[nodiscard]] EXABRAGG_INLINE bool is(Square other) const {
    return column == other.column && row == other.row;
  }
};

} // namespace exabragg::spots
