// Cones of directions that hold the rays of one reflection.
//
// A reflection is a ball in reciprocal space, outside which its intensity is negligible. With
// k = 1/λ, the ball at g lights directions near g + k i for those k at which the Ewald sphere cuts
// it. The mosaic, the scan and the divergence turn it by up to some angle.
#pragma once

#include "simtbx/model/linear.hpp"

#include <vector>

namespace exabragg::detail {

struct Cone {
  Vec3 axis;
  double sine; ///< Of the half-angle. From 1 on, it stands for every direction.
};

/// How far a reflection and the beam may be from their nominal values.
struct Leeway {
  double k_low, k_high;
  double radius;     ///< Of the ball, in 1/Å.
  double turn;       ///< The angle between reflection and beam may change by so many radians.
  double divergence; ///< This much of `turn` comes from turning the beam.

  /// The radius of a ball that holds every turned one, for a reflection of this length.
  [[nodiscard]] double reach(double length) const { return radius + turn * length; }
};

/// Adds cones whose convex hull holds every ray of the reflection `g`, or none if it has no ray.
void add_cones(std::vector<Cone>& cones, Vec3 g, Vec3 beam, const Leeway& leeway);

} // namespace exabragg::detail
