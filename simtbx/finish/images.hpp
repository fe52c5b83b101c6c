// Makes smaller images from rendered ones, where they lie. Each call returns at once, and
// takes a result of the queue that it is given.
#pragma once

#include "simtbx/model/detector.hpp"
#include "simtbx/render_queue.hpp"

namespace exabragg::finish {

/// A window on every panel, whose pixels are pooled in squares.
struct Pooling {
  int width, height; ///< Of a panel.
  int fast_begin, slow_begin;
  int across, down; ///< The number of squares.
  int side;
  bool greatest; ///< A square gives its greatest value, in place of its sum.

  /// How many squares so many pixels of whole panels give.
  [[nodiscard]] std::int64_t squares_in(std::int64_t pixels) const {
    return pixels / width / height * across * down;
  }
  /// The pixels of a square. Squares are numbered as pixels are.
  [[nodiscard]] EXABRAGG_INLINE PixelBox square(std::int64_t number) const {
    const std::int64_t line = number / across;
    const int fast = fast_begin + static_cast<int>(number % across) * side;
    const int slow = slow_begin + static_cast<int>(line % down) * side;
    return {static_cast<int>(line / down), fast, fast + side, slow, slow + side};
  }
};

/// Masked counts are left out, and a square that has no others is masked. A sum stops at the
/// greatest int32. The window must lie on the panel.
Result pooled(RenderQueue& queue, const Result& images, const Pooling& pooling);

} // namespace exabragg::finish
