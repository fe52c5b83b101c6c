// The continuous method renders a panel in squares of 16 x 16 pixels, on a grid that starts at the
// panel's origin. All that it decides depends on the square, and never on a policy's tiles, so a
// pixel has the same bits under every policy.
#pragma once

#include "simtbx/model/detector.hpp"
#include "simtbx/render/packet.hpp"

namespace exabragg::render {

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

/// Calls visit(square, inside) for each square that a packet has pixels in. `inside` is 1 for the
/// lanes that hold those pixels, and 0 for the others.
template <class Visit>
EXABRAGG_INLINE void for_each_square(const Worker& worker, const ExposedPanel& exposed,
                                     const Packet& packet, const Visit& visit) {
  constexpr int none = 1 << 30;
  const auto shot = static_cast<int>(&exposed.exposure - exposed.scene.exposures.data());
  const auto panel = static_cast<int>(&exposed.panel - exposed.scene.panels.data());
  PerLane<int> row;
  each_lane([&](int l) {
    row[l] = worker.lane(l) < packet.count ? packet.slow[l] & -Square::side : none;
  });
  for (int slow = 0; (slow = worker.least([&](int l) { return row[l]; })) != none;) {
    const int fast =
        worker.least([&](int l) { return row[l] == slow ? packet.fast[l] & -Square::side : none; });
    PerLane<int> inside;
    each_lane([&](int l) {
      inside[l] = static_cast<int>(row[l] == slow) &
                  static_cast<int>((packet.fast[l] & -Square::side) == fast);
      row[l] = inside[l] != 0 ? none : row[l];
    });
    visit(Square{shot, panel, fast, slow}, inside);
  }
}

/// This is 0 for a lane whose pixel has its centre behind the beamstop, and otherwise 1.
EXABRAGG_INLINE PerLane<float> unshadowed(const ExposedPanel& exposed, const Packet& packet) {
  const physics::Shadow shadow = exposed.exposure.shadow;
  PerLane<float> open;
  each_lane([&](int l) { open[l] = 1; });
  if (shadow.radius > 0 || shadow.arm_half_width > 0) {
    const double depth_mm = 0.5 * exposed.exposure.layer_mm;
    each_lane([&](int l) {
      const Vec3 point = exposed.point(packet.fast[l] + 0.5, packet.slow[l] + 0.5, depth_mm);
      open[l] = shadow.covers(point) ? 0.0F : 1.0F;
    });
  }
  return open;
}

} // namespace exabragg::render
