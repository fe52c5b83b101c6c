// From the packets of a policy to the squares that their pixels lie in.
#pragma once

#include "simtbx/render/packet.hpp"
#include "simtbx/spots/square.hpp"

namespace exabragg::render {

using namespace spots;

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
