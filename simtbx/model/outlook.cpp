#include "simtbx/model/outlook.hpp"

#include <algorithm>

namespace exabragg::detail {

Outlook outlook_of(const Shot& shot, const Detector& detector) {
  Outlook outlook;
  const Vec3 beam = unit(shot.beam.direction(0));
  const auto reach = [&](Vec3 point) {
    outlook.deflection = std::max(outlook.deflection, norm(unit(point) - beam));
  };
  for (const Panel& panel : detector.panels()) {
    const Vec3 origin = panel.origin_mm + shot.detector_shift_mm;
    const Vec3 normal = panel.normal();
    const double distance = dot(origin, normal);
    const auto nearest_to = [&, edges = panel.edges_mm()](Vec3 point) {
      Vec3 found = origin;
      for (const Vec3 edge : edges) {
        found = multiply_add(std::clamp(dot(point - origin, edge) / norm2(edge), 0.0, 1.0), edge,
                             found);
      }
      return found;
    };
    const double nearest = std::max(norm(nearest_to({})), 1e-6);
    outlook.nearest_mm = std::min(outlook.nearest_mm, nearest);
    outlook.pixel_angle =
        std::max(outlook.pixel_angle, std::ranges::max(panel.pixel_size_mm) / nearest);
    for (const Vec3 corner : panel.corners_mm()) {
      const Vec3 point = corner + shot.detector_shift_mm;
      reach(point);
      outlook.least_incidence = std::min(outlook.least_incidence, distance / norm(point));
    }
    // Behind the sample, the greatest angle lies near where the backward ray meets the panel.
    if (const double facing = -dot(normal, beam); facing > 1e-9) {
      reach(nearest_to(-distance / facing * beam));
    }
  }
  return outlook;
}

double listed_reach(const Shot& shot, const Crystal& crystal, const StructureFactors& amplitudes) {
  const MillerBox& box = amplitudes.box();
  double reach = 0;
  for (int axis = 0; axis < 3; ++axis) {
    reach = std::max(reach, std::max(-box.low[axis], box.high[axis]) / norm(crystal.cell()[axis]));
  }
  // A made-up list often fills its box, and then reaches further than along any axis.
  const Mat3 reciprocal_cell = inverse(crystal.cell());
  for (const int h : {box.low.x, box.high.x}) {
    for (const int k : {box.low.y, box.high.y}) {
      for (const int l : {box.low.z, box.high.z}) {
        if (const Miller corner{h, k, l}; amplitudes.rows()[box.position(corner)] >= 0) {
          reach = std::max(reach, norm(reciprocal_cell * corner.as<double>()));
        }
      }
    }
  }
  return shot.d_min_A ? std::min(reach, 1 / *shot.d_min_A) : reach;
}

} // namespace exabragg::detail
