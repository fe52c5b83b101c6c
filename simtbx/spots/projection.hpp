// A spot of a crystal that has a size is the spot of a point, convolved with the crystal's
// projection along the spot's rays. The projection is a few Gaussians, each of a block of the lit
// cells. Their masses are what absorption and damage leave.
#pragma once

#include "simtbx/physics/scattering.hpp"
#include "simtbx/scene/scene.hpp"

namespace exabragg::spots {

/// It lies about the point's spot, in pixels.
using ProjectedPart = physics::Patch<float>;

/// What a real sample makes of the photons that the whole of an ideal crystal would give: the
/// factors of volume, absorption and damage.
using SampleFactors = Vector<float>;

struct Projection {
  int pose;               ///< In Scene::lit_poses.
  physics::Interval time; ///< When the spot is lit, as shares of that pose's exposure.
  int first_part;
  Vector<int> blocks; ///< How many the cells form along each axis.
  scene::Vec3f ray;
  float k;
  scene::Vec3f point; ///< The xx, xy and yy of the point's spot.
  SampleFactors factors;
};

/// Sets the pose of a spot whose lattice has a specimen, and when it is lit. `in_step` says that as
/// shares of its own step of the scan.
EXABRAGG_INLINE void place_in_time(Projection& projection, const scene::Scene& scene,
                                   const scene::Lattice& lattice, int orientation,
                                   physics::Interval in_step) {
  const scene::Blur& blur = scene.blurs[lattice.blur];
  const scene::Slice poses = scene.specimens[blur.specimen].poses;
  const int step = (orientation - lattice.orientations.first) / blur.rotations;
  const int steps = lattice.orientations.count / blur.rotations;
  const int pose = (2 * step + 1) * poses.count / (2 * steps);
  const auto in_pose = [&](float share) {
    const float time = (static_cast<float>(step) + share) * static_cast<float>(poses.count) /
                       static_cast<float>(steps);
    return physics::lesser(physics::greater(time - static_cast<float>(pose), 0.0F), 1.0F);
  };
  projection.pose = poses.first + pose;
  projection.time = {in_pose(in_step.low), in_pose(in_step.high)};
}

/// Its rows take a step in the laboratory, in µm, to the shift in x and y of a ray that starts
/// there.
EXABRAGG_INLINE std::array<scene::Vec3f, 2> shifts_of(const scene::PanelFrame& panel,
                                                      scene::Vec3f ray) {
  const scene::Vec3f normal = panel.normal.as<float>();
  const float secant = physics::reciprocal(dot(ray, normal));
  const auto row = [&](scene::Vec3f to) {
    return 1e-3F * multiply_add(-secant * dot(ray, to), normal, to);
  };
  return {row(panel.to_fast.as<float>()), row(panel.to_slow.as<float>())};
}

template <class T>
EXABRAGG_INLINE physics::Patch<T> convolved(const physics::Patch<T>& patch,
                                            const ProjectedPart& part) {
  const auto as = [](float value) { return T(static_cast<double>(value)); };
  return {as(part.mass) * patch.mass, patch.x + as(part.x),   patch.y + as(part.y),
          patch.xx + as(part.xx),     patch.xy + as(part.xy), patch.yy + as(part.yy)};
}

} // namespace exabragg::spots
