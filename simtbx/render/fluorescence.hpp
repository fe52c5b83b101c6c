// Fluorescence has no angle to tabulate, but the air and the sensor absorb each line in its own
// way.
#pragma once

#include "simtbx/render/packet.hpp"

namespace exabragg::render {

/// Adds the lines' photons at one sample point, as if there were no beamstop. `scale` is r_e² Φ
/// times the shot's molecules. Absorption is in `Real`.
template <class Real, class Geometry, int width>
EXABRAGG_INLINE void add_fluorescence(const ExposedPanel& exposed, const SamplePoint& sample,
                                      const RaysOf<Geometry, width>& rays, Geometry scale,
                                      std::array<Geometry, std::size_t{width}>& photons) {
  const Exposure& exposure = exposed.exposure;
  const double face_mm = dot(exposed.point(0, 0, 0), exposed.panel.normal);
  // A pixel's solid angle is this times the cube of the cosine of incidence.
  const Geometry facing = static_cast<Geometry>(exposed.panel.pixel_area_mm2) *
                          physics::reciprocal(physics::square(static_cast<Geometry>(
                              exposure.oversample * (face_mm + sample.depth_mm))));
  const Vector<Geometry> normal = exposed.panel.normal.as<Geometry>();
  std::array<Real, width> cosines;
  each_lane<width>([&](int l) { cosines[l] = static_cast<Real>(dot(rays.direction[l], normal)); });
  for (int i = exposure.lines.first; i < exposure.lines.end(); ++i) {
    const FluorescenceLine line = exposed.scene.lines[i];
    const auto sensor = static_cast<Real>(line.layer_opacity);
    const auto before = static_cast<Real>(line.air_attenuation_per_mm * face_mm +
                                          sample.layer * line.layer_opacity);
    const Geometry factor = scale * facing * static_cast<Geometry>(line.electrons2);
    std::array<Real, width> shares;
    each_lane<width>([&](int l) { shares[l] = cosines[l] * physics::square(cosines[l]); });
    if (sensor > 0) {
      each_lane<width>([&](int l) { shares[l] *= physics::captured(sensor, 0, cosines[l]); });
    }
    if (before > 0) {
      each_lane<width>([&](int l) { shares[l] *= physics::transmitted(before, cosines[l]); });
    }
    each_lane<width>([&](int l) {
      photons[l] = std::fma(factor, static_cast<Geometry>(shares[l]), photons[l]);
    });
  }
}

} // namespace exabragg::render
