// A packet is the pixels that one worker has in hand, one to a lane, and its rays are their
// directions and weights at one sample point.
#pragma once

#include "simtbx/device/worker.hpp"
#include "simtbx/render/scene.hpp"

namespace exabragg::render {

using device::each_lane;
using device::PerLane;
using device::Uniform;
using device::VectorPerLane;
using device::Worker;

/// The detector as one shot sees one of its panels.
struct ExposedPanel {
  const Scene& scene;
  const Exposure& exposure;
  const PanelFrame& panel;

  /// `fast` and `slow` are in pixels from the panel's origin.
  [[nodiscard]] EXABRAGG_INLINE Vec3 point(double fast, double slow, double depth_mm) const {
    const Vec3 corner = multiply_add(depth_mm, panel.normal, panel.origin_mm + exposure.shift_mm);
    return multiply_add(fast, panel.fast_step_mm, multiply_add(slow, panel.slow_step_mm, corner));
  }
};

/// Lanes from `count` on repeat the last pixel.
struct Packet {
  PerLane<int> fast, slow;
  int count;
};

/// A place within a pixel: a sub-pixel's centre, halfway through a layer.
struct SamplePoint {
  double fast, slow, depth_mm;
  int layer;
};

EXABRAGG_INLINE SamplePoint sample_point(const Exposure& exposure, int sample) {
  if (exposure.samples() == 1) {
    return {0.5, 0.5, 0.5 * exposure.layer_mm, 0};
  }
  const int layer = sample % exposure.layers;
  const int column = sample / exposure.layers % exposure.oversample;
  const int row = sample / exposure.layers / exposure.oversample;
  return {(column + 0.5) / exposure.oversample, (row + 0.5) / exposure.oversample,
          (layer + 0.5) * exposure.layer_mm, layer};
}

struct Rays {
  VectorPerLane<double> direction;
  PerLane<double> weight; ///< r_e² Φ Ω A C, or 0 behind the beamstop.

  /// The weight with polarization, for one direction of the beam.
  [[nodiscard]] EXABRAGG_INLINE double polarized(int l, const Pencil& pencil, double kahn) const {
    return weight[l] * physics::polarization(direction[l], pencil.direction, pencil.electric, kahn);
  }
};

template <class Real>
EXABRAGG_INLINE Rays trace(const ExposedPanel& exposed, const Packet& packet,
                           const SamplePoint& sample) {
  const Exposure& exposure = exposed.exposure;
  double area = exposed.panel.pixel_area_mm2;
  if (exposure.oversample > 1) {
    area /= exposure.oversample * exposure.oversample;
  }
  Rays rays;
  PerLane<Real> cos_incidence;
  each_lane([&](int l) {
    const physics::Ray ray = physics::ray_to(
        exposed.point(packet.fast[l] + sample.fast, packet.slow[l] + sample.slow, sample.depth_mm),
        exposed.panel.normal);
    rays.direction.set(l, ray.direction);
    rays.weight[l] = exposure.photons_per_electron2 * physics::solid_angle(ray, area);
    cos_incidence[l] = static_cast<Real>(ray.cos_incidence);
  });
  if (exposure.layer_mm > 0) {
    const auto opacity = static_cast<Real>(exposure.layer_opacity);
    each_lane([&](int l) {
      rays.weight[l] *= physics::captured(opacity, sample.layer, cos_incidence[l]);
    });
  }
  if (exposure.air_attenuation_per_mm > 0) {
    const double distance_mm = dot(exposed.point(0, 0, 0), exposed.panel.normal);
    const auto opacity = static_cast<Real>(exposure.air_attenuation_per_mm * distance_mm);
    each_lane([&](int l) { rays.weight[l] *= physics::transmitted(opacity, cos_incidence[l]); });
  }
  if (exposure.shadow.radius > 0 || exposure.shadow.arm_half_width > 0) {
    const physics::Shadow shadow = exposure.shadow;
    each_lane([&](int l) { rays.weight[l] *= shadow.covers(rays.direction[l]) ? 0.0 : 1.0; });
  }
  return rays;
}

/// Whether a packet has a sample point of this number, and is still wanted. A packet of many sample
/// points may take seconds, so the host's flag is read between them. That is done seldom, because
/// all of a GPU's workers queue for that one word.
EXABRAGG_INLINE bool goes_on(const Worker& worker, const ExposedPanel& exposed, int sample) {
  return sample < exposed.exposure.samples() &&
         (sample % 16 != 15 || !worker.sees(exposed.scene.stopped));
}

} // namespace exabragg::render
