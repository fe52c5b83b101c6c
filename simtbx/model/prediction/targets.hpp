// A detector's panels as seen from the sample, and the pixels that cones of rays reach on them.
#pragma once

#include "simtbx/model/detector.hpp"
#include "simtbx/model/prediction/cones.hpp"

namespace exabragg::detail {

class Targets {
public:
  /// Rays start within the ellipsoid whose semi-axes along x, y and z are `source_mm`.
  Targets(const Detector& detector, Vec3 shift_mm, Vec3 source_mm);

  /// A bound on |d - `beam`| over the directions d of rays that meet a sensor.
  [[nodiscard]] double greatest_deflection(Vec3 beam) const;
  /// Adds the box round the cones on each panel that they reach, at any depth of its sensor.
  void add_boxes(std::vector<PixelBox>& boxes, std::span<const Cone> cones) const;

private:
  /// Every ray that meets a panel has a direction within `chord` of `axis`.
  struct Outline {
    Vec3 axis;
    double chord;
  };
  /// A point p of a panel's plane lies at p · dual - origin along one of its axes, in pixels.
  struct Axis {
    Vec3 dual;
    double origin, size;
  };
  struct Face {
    Vec3 normal;
    double distance_mm;
    std::array<Axis, 2> axes;
  };

  [[nodiscard]] std::array<int, 2> pixels_along(const Face& face, const Axis& axis,
                                                std::span<const Cone> cones) const;

  double thickness_mm_;
  Vec3 source_mm_;
  std::vector<Outline> outlines_;
  std::vector<Face> faces_;
};

} // namespace exabragg::detail
