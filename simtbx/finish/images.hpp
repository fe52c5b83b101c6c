// Makes smaller images from rendered ones, where they lie. Each call returns at once, and
// takes a result of the queue that it is given.
#pragma once

#include "simtbx/render_queue.hpp"

namespace exabragg::finish {

/// A window on every panel, whose pixels are pooled in squares.
struct Pooling {
  int width, height; ///< Of a panel.
  int fast_begin, slow_begin;
  int across, down; ///< The number of squares.
  int side;
  bool greatest; ///< A square gives its greatest value, in place of its sum.
};

/// Masked counts are left out, and a square that has no others is masked. A sum stops at the
/// greatest int32. The window must lie on the panel.
Result pooled(RenderQueue& queue, const Result& images, const Pooling& pooling);

} // namespace exabragg::finish
