// The continuous method divides a spot into patches: Gaussians on the panel whose sum is the spot.
// Each patch has one Gaussian of each of the spectrum, the scan, the mosaic's arc and the sensor's
// depth. These are the records that a worker keeps while it goes through a spot's patches.
#pragma once

#include "simtbx/physics/scattering.hpp"
#include "simtbx/render/continuous/square.hpp"
#include "simtbx/render/culling.hpp"

namespace exabragg::render {

/// How the share of a patch in a pixel is found: by physics::WideShare of an order, or SharpShare.
enum class Sharpness : std::uint8_t { order_1, order_2, order_3, sharp };

/// A spot, as one square sees it. Places on the panel are in pixels from the square's corner.
struct Division {
  physics::Setting setting;
  physics::Reflection<double> reflection;
  double photons; ///< This is the factor from a patch's mass times w F² to its photons.
  int row;        ///< This is the reflection's, in the amplitudes.
  Sharpness sharpness;

  /// Either neighbouring channels are merged in groups, or each channel is divided by a rule.
  Slice channels;
  int merged, groups;
  physics::LineRule channel_rule;
  Interval k;

  physics::LineRule scan_rule;
  Slice scan_segments; ///< The others miss Ewald's sphere.
  double scan_step;

  /// The arc has 2 `arc_half` + 1 Gaussians, `arc_spacing` deviations apart.
  Vec3 arc;
  int arc_half;
  double arc_spacing, arc_narrowed;

  physics::LineRule depth_rule;
  double depth_mm, plane_mm, attenuation_per_mm; ///< All are 0 without a sensor.

  [[nodiscard]] EXABRAGG_INLINE int spectrum_count() const { return groups * channel_rule.count(); }
  /// This is the number of landings for each Gaussian of the spectrum.
  [[nodiscard]] EXABRAGG_INLINE int turn_count() const {
    return scan_segments.count * scan_rule.order * (2 * arc_half + 1);
  }
};

/// A patch, ready for the pixels. It counts in those that its outline holds: a hexagon that is
/// bounded along x, along y, and across the patch's slope.
template <class Real> struct alignas(16) StagedPatch {
  std::array<Real, 4> shape; ///< This is a physics::ShareShape.
  Real x, y, photons;
  float slope;
  Vec3f reach;
  std::uint32_t blocks; ///< This has a bit for each block that the outline touches.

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
template <class Real> struct PatchScratch : device::Scratch {
  Division division;
  std::array<StagedPatch<Real>, device::lanes> patches;
};

} // namespace exabragg::render
