// The rotations of a crystal's mosaic domains, and how they change with its mosaic spread.
#pragma once

#include "simtbx/model/linear.hpp"

namespace exabragg {

/// A rotation's axis times its angle.
EXABRAGG_INLINE Vec3 turn_of(const Mat3& u) {
  const Vec3 sines = 0.5 * Vec3{u.z.y - u.y.z, u.x.z - u.z.x, u.y.x - u.x.y};
  const double sine = norm(sines);
  return sine > 0 ? std::atan2(sine, (u.x.x + u.y.y + u.z.z - 1) / 2) / sine * sines : Vec3{};
}

/// The rotation about the same axis as `domain`, whose angle is 1 + `growth` times as large.
inline Mat3 widened(const Mat3& domain, double growth) {
  const Vec3 turn = growth == 0 ? Vec3{} : turn_of(domain);
  const double angle = norm(turn);
  return angle > 0 ? rotation((1 / angle) * turn, growth * angle) * domain : domain;
}

} // namespace exabragg
