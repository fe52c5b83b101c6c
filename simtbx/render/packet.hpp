// A packet is the pixels that one worker has in hand, one to a lane, and its rays are their
// directions and weights at one sample point.
#pragma once

#include "simtbx/device/worker.hpp"
#include "simtbx/scene/exposed_panel.hpp"

namespace exabragg::render {

using namespace scene;
using device::each_lane;
using device::PerLane;
using device::Uniform;
using device::VectorPerLane;
using device::Worker;

/// Lanes from `count` on repeat the last pixel.
struct Packet {
  PerLane<int> fast, slow;
  int count;
};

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
