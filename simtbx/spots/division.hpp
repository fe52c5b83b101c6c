// The continuous method divides a spot into patches: Gaussians on the panel whose sum is the spot.
// Each patch has one Gaussian of each of the spectrum, the scan, the mosaic's arc, the fan of
// rays, the sensor's depth and the crystal's projection.
#pragma once

#include "simtbx/physics/scattering.hpp"
#include "simtbx/scene/culling.hpp"
#include "simtbx/spots/square.hpp"

namespace exabragg::spots {

/// How the share of a patch in a pixel is found: by physics::WideShare of an order, or SharpShare.
enum class Sharpness : std::uint8_t { order_1, order_2, order_3, sharp };

/// A Gaussian is followed out to this many deviations, where it has fallen to 4e-6.
inline constexpr float reach_in_deviations = 5;
/// Gaussians add up to a smooth whole if they are up to so many of their own deviations apart.
inline constexpr float widest_spacing = 1.65F;

/// What the spots of one lattice, band and orientation have in common on one panel.
struct Pairing {
  int lattice, band, orientation;
  physics::Setting setting;
  Mat3 domain;
  double scan_step, plane_mm, attenuation_per_mm; ///< The last two are 0 without a sensor.
};

/// Places on the panel are then in pixels from (`fast`, `slow`).
EXABRAGG_INLINE Pairing pairing_of(const ExposedPanel& exposed, int lattice_number, int band,
                                   int orientation, int fast = 0, int slow = 0) {
  const Scene& scene = exposed.scene;
  const Exposure& exposure = exposed.exposure;
  const Continuum& continuum = exposure.continuum;
  const Lattice& lattice = scene.lattices[lattice_number];
  const Blur& blur = scene.blurs[lattice.blur];
  const Pencil& pencil = scene.pencils[scene.bands[band].pencil];
  const PanelFrame& panel = exposed.panel;
  // The middle of Exposure::layer_mm is the mean depth.
  const double plane_mm = exposure.layer_mm / 2;
  const Vec3 corner = exposed.point(fast, slow, plane_mm);
  const double distance_mm = dot(corner, panel.normal);
  return {lattice_number,
          band,
          orientation,
          {inverse(lattice.reciprocal_cell * scene.orientations[orientation]), blur.mosaic,
           continuum.axis, pencil.direction, pencil.electric, exposure.kahn_factor,
           continuum.divergence, blur.source_mm, panel.normal, panel.to_fast, panel.to_slow,
           distance_mm, dot(corner, panel.to_fast), dot(corner, panel.to_slow),
           exposure.air_attenuation_per_mm * (distance_mm - plane_mm)},
          blur.domain,
          continuum.step,
          plane_mm,
          continuum.attenuation_per_mm};
}

/// One reflection of a pairing, with one part of the mosaic, and how it is divided.
struct Division {
  Miller index;
  int row; ///< The reflection's row in the amplitudes.
  Vec3 g;
  double spread;
  double photons; ///< The factor from a patch's mass times w F² to its photons.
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
  double depth_mm; ///< 0 without a sensor.

  /// There is a landing for each of so many Gaussians of the spectrum and each of so many turns.
  /// Where both are 0, nothing else is set.
  int spectra, turns;

  int parts; ///< Of its crystal's projection. It is 0 for an ideal crystal.

  /// A landing from a point has so many.
  [[nodiscard]] EXABRAGG_INLINE int point_patches() const {
    return depth_rule.count() * physics::greater(int{fans}, 1);
  }
  /// Each landing has so many.
  [[nodiscard]] EXABRAGG_INLINE int patches() const {
    return point_patches() * physics::greater(parts, 1);
  }

  [[nodiscard]] EXABRAGG_INLINE physics::Reflection<double>
  reflection(const Pairing& pairing) const {
    return {g, pairing.domain, spread};
  }
};

} // namespace exabragg::spots
