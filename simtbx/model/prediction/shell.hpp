// The reflections that lie near a band of Ewald spheres. Each column of Miller indices is a line,
// which enters and leaves that shell where a quadratic says, so no other reflection is visited.
#pragma once

#include "simtbx/model/linear.hpp"

#include <vector>

namespace exabragg::detail {

/// The points within `q_max` of the origin, and within `reach` of a sphere of the band.
struct Shell {
  Vec3 beam;
  double k_low, k_high;
  double reach, q_max;
};

/// The indices H for which `reciprocal_cell` H lies in the shell. Throws InputError if they are too
/// many.
std::vector<Miller> indices_in(const Shell& shell, const Mat3& reciprocal_cell);

} // namespace exabragg::detail
