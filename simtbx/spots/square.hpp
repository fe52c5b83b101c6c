// The continuous method renders a panel in squares of 16 x 16 pixels, on a grid that starts at the
// panel's origin. All that it decides depends on the square, and never on a policy's tiles, so a
// pixel has the same bits under every policy.
#pragma once

#include "simtbx/device/worker.hpp"
#include "simtbx/model/detector.hpp"
#include "simtbx/scene/exposed_panel.hpp"

namespace exabragg::spots {

using namespace scene;
using device::each_lane;
using device::PerLane;
using device::Worker;

struct Square {
  static constexpr int side = 16;
  static constexpr int pixels = side * side;
  /// A square is made of blocks, each with one pixel for each of a worker's lanes.
  static constexpr int blocks = pixels / device::lanes;
  static constexpr int block_width = device::lanes == 16 ? 4 : 8;
  static constexpr int block_height = device::lanes / block_width;
  static constexpr int blocks_across = side / block_width;

  int shot = -1, panel = -1;
  int fast = 0, slow = 0; ///< This is its first pixel.

  [[nodiscard]] EXABRAGG_INLINE bool is(const Square& other) const {
    return fast == other.fast && slow == other.slow && panel == other.panel && shot == other.shot;
  }

  /// Pixels are kept block by block. This gives the place of any pixel of a panel in its square.
  static EXABRAGG_INLINE int place_of(int fast, int slow) {
    const unsigned x = static_cast<unsigned>(fast) % side;
    const unsigned y = static_cast<unsigned>(slow) % side;
    const unsigned block = y / block_height * blocks_across + x / block_width;
    return static_cast<int>(block * device::lanes + y % block_height * block_width +
                            x % block_width);
  }

  /// The middle of a block, in pixels from the square's corner.
  static EXABRAGG_INLINE float block_x(int block) {
    return static_cast<float>(block % blocks_across * block_width + block_width / 2); // NOLINT
  }
  static EXABRAGG_INLINE float block_y(int block) {
    return static_cast<float>(block / blocks_across * block_height + block_height / 2); // NOLINT
  }
  /// The centre of a lane's pixel, from the middle of its block.
  static EXABRAGG_INLINE float lane_x(int lane) {
    return static_cast<float>(lane % block_width) - 0.5F * (block_width - 1);
  }
  static EXABRAGG_INLINE float lane_y(int lane) {
    return static_cast<float>(lane / block_width) - 0.5F * (block_height - 1); // NOLINT
  }
};

} // namespace exabragg::spots
