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
template <int width> struct PacketOf {
  std::array<int, width> fast, slow;
  int count;
};
using Packet = PacketOf<device::lanes_per_thread>;

template <class Geometry, int width> struct RaysOf {
  VectorPerLane<Geometry, width> direction;
  std::array<Geometry, width> weight; ///< r_e² Φ Ω A C, times what passes the beamstop.

  /// The weight with polarization, for one direction of the beam.
  [[nodiscard]] EXABRAGG_INLINE double polarized(int l, const Pencil& pencil, double kahn) const {
    return weight[l] * physics::polarization(direction[l], pencil.direction, pencil.electric, kahn);
  }
};
using Rays = RaysOf<double, device::lanes_per_thread>;

/// The air's opacity up to a panel's plane.
EXABRAGG_INLINE double air_opacity(const ExposedPanel& exposed) {
  return exposed.exposure.air_attenuation_per_mm *
         dot(exposed.point(0, 0, 0), exposed.panel.normal);
}

/// Dims the values of those rays that meet the beamstop. In float32 it is sharp, and too wide.
template <int width, class Geometry, class Real>
EXABRAGG_INLINE void shade(const physics::Shadow& stop,
                           const VectorPerLane<Geometry, width>& directions,
                           std::array<Real, std::size_t{width}>& values) {
  constexpr bool rough = sizeof(Geometry) == sizeof(float);
  if (!stop.exists()) {
    return;
  }
  if constexpr (!rough) {
    if (stop.edge > 0) {
      each_lane<width>(
          [&](int l) { values[l] *= static_cast<Real>(stop.passes_softly(directions[l])); });
      return;
    }
  }
  const physics::Shadow shadow = rough ? stop.widened() : stop;
  each_lane<width>([&](int l) { values[l] = shadow.covers(directions[l]) ? 0 : values[l]; });
}

/// Absorption is in `Real`, and directions and weights are in `Geometry`. The points are always
/// found in float64, so each of their components has the full precision of `Geometry`. The
/// weights have `scale` in place of r_e² Φ.
template <class Real, class Geometry, int width>
EXABRAGG_INLINE RaysOf<Geometry, width> trace(const ExposedPanel& exposed,
                                              const PacketOf<width>& packet,
                                              const SamplePoint& sample, Geometry scale) {
  const Exposure& exposure = exposed.exposure;
  auto area = static_cast<Geometry>(exposed.panel.pixel_area_mm2);
  if (exposure.oversample > 1) {
    area /= static_cast<Geometry>(exposure.oversample * exposure.oversample);
  }
  const Vector<Geometry> normal = exposed.panel.normal.as<Geometry>();
  RaysOf<Geometry, width> rays;
  std::array<Real, width> cos_incidence;
  each_lane<width>([&](int l) {
    const Vec3 point =
        exposed.point(packet.fast[l] + sample.fast, packet.slow[l] + sample.slow, sample.depth_mm);
    const physics::Ray<Geometry> ray = physics::ray_to(point.as<Geometry>(), normal);
    rays.direction.set(l, ray.direction);
    rays.weight[l] = scale * physics::solid_angle(ray, area);
    cos_incidence[l] = static_cast<Real>(ray.cos_incidence);
  });
  if (exposure.layer_mm > 0) {
    const auto opacity = static_cast<Real>(exposure.layer_opacity);
    const auto absorb = [&](int layer) {
      each_lane<width>(
          [&](int l) { rays.weight[l] *= physics::captured(opacity, layer, cos_incidence[l]); });
    };
    if (sample.layer == 0) {
      absorb(0); // Saves an exponential.
    } else {
      absorb(sample.layer);
    }
  }
  if (exposure.air_attenuation_per_mm > 0) {
    const auto opacity = static_cast<Real>(air_opacity(exposed));
    each_lane<width>(
        [&](int l) { rays.weight[l] *= physics::transmitted(opacity, cos_incidence[l]); });
  }
  shade<width>(exposure.shadow, rays.direction, rays.weight);
  return rays;
}

template <class Real>
EXABRAGG_INLINE Rays trace(const ExposedPanel& exposed, const Packet& packet,
                           const SamplePoint& sample) {
  return trace<Real>(exposed, packet, sample, exposed.exposure.photons_per_electron2);
}

/// Whether a packet has a sample point of this number, and is still wanted. A packet of many sample
/// points may take seconds, so the host's flag is read between them. That is done seldom, because
/// all of a GPU's workers queue for that one word.
EXABRAGG_INLINE bool goes_on(const Worker& worker, const ExposedPanel& exposed, int sample) {
  return sample < exposed.exposure.samples() &&
         (sample % 16 != 15 || !worker.sees(exposed.scene.stopped));
}

} // namespace exabragg::render
