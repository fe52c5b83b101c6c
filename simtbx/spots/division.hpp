// The continuous method divides a spot into patches: Gaussians on the panel whose sum is the spot.
// Each patch has one Gaussian of each of the spectrum, the scan, the mosaic's arc, the fan of
// rays and the sensor's depth. These are the records that a worker keeps while it goes through a
// spot's patches.
#pragma once

#include "simtbx/physics/scattering.hpp"
#include "simtbx/scene/culling.hpp"
#include "simtbx/spots/square.hpp"

namespace exabragg::spots {

/// How the share of a patch in a pixel is found: by physics::WideShare of an order, or SharpShare.
enum class Sharpness : std::uint8_t { order_1, order_2, order_3, sharp };

/// Gaussians add up to a smooth whole if they are up to so many of their own deviations apart.
inline constexpr float widest_spacing = 1.65F;

/// What the spots of one lattice, band and orientation have in common, as one square sees them.
/// Places on the panel are in pixels from the square's corner.
struct Pairing {
  int lattice, band, orientation;
  physics::Setting setting;
  Mat3 domain;
  double scan_step, plane_mm, attenuation_per_mm; ///< The last two are 0 without a sensor.
};

/// One reflection of a pairing, with one part of the mosaic, and how it is divided.
struct Division {
  Miller index;
  int row; ///< This is the reflection's, in the amplitudes.
  Vec3 g;
  double spread;
  double photons; ///< This is the factor from a patch's mass times w F² to its photons.
  Sharpness sharpness;
  /// A landing is cut into this odd number of parts, as a physics::Sight has them. It is 0 where
  /// the rays are so alike that a landing needs no correction.
  std::uint8_t fans;

  /// Either neighbouring channels are merged in groups, or each channel is divided by a rule.
  Slice channels;
  int merged;
  physics::LineRule channel_rule;
  Interval k;

  physics::LineRule scan_rule;
  Slice scan_segments; ///< The others miss Ewald's sphere.

  /// The arc has 2 `arc_half` + 1 Gaussians, `arc_spacing` deviations apart.
  Vec3 arc;
  int arc_half;
  double arc_spacing, arc_narrowed;

  physics::LineRule depth_rule;
  double depth_mm; ///< This is 0 without a sensor.

  /// There is a landing for each of so many Gaussians of the spectrum and each of so many turns.
  /// Where both are 0, nothing else is set.
  int spectra, turns;

  /// Each landing has so many.
  [[nodiscard]] EXABRAGG_INLINE int patches() const {
    return depth_rule.count() * physics::greater(int{fans}, 1);
  }

  [[nodiscard]] EXABRAGG_INLINE physics::Reflection<double>
  reflection(const Pairing& pairing) const {
    return {g, pairing.domain, spread};
  }
};

/// A patch, ready for the pixels. It counts in those that its outline holds: a hexagon that is
/// bounded along x, along y, and across the patch's slope.
template <class Real> struct alignas(16) StagedPatch {
  std::array<Real, 4> shape; ///< This is a physics::ShareShape.
  Real x, y, photons;
  float slope;
  Vec3f reach;
  std::uint16_t blocks; ///< This has a bit for each block that the outline touches.
  Sharpness sharpness;

  /// Whether the outline touches the box that reaches `half_x` and `half_y` from (x, y).
  [[nodiscard]] EXABRAGG_INLINE bool touches(float at_x, float at_y, float half_x = 0,
                                             float half_y = 0) const {
    const float dx = at_x - static_cast<float>(x);
    const float dy = at_y - static_cast<float>(y);
    const float across = std::fabs(std::fma(-slope, dx, dy));
    const float margin = half_x == 0 ? 0 : std::fma(std::fabs(slope), half_x, half_y);
    // Without short cuts, it vectorises.
    return (static_cast<int>(std::fabs(dx) <= reach.x + half_x) &
            static_cast<int>(std::fabs(dy) <= reach.y + half_y) &
            static_cast<int>(across <= reach.z + margin)) != 0;
  }
};

/// What a worker's threads share while they go through a square's patches.
struct DivisionScratch : device::Scratch {
  /// So many spots are divided at once.
  static constexpr int batch = device::lanes < 32 ? device::lanes : 32;
  static_assert(batch >= Blur::most_parts);

  Pairing pairing;
  std::array<int, batch> candidates;
  std::array<Division, batch> divisions;
};

} // namespace exabragg::spots
