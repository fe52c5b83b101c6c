// A reflection that is turned onto Ewald's sphere by the shortest way, as DIALS predicts the spots
// of a still. Widths are neglected.
#pragma once

#include "simtbx/physics/functions.hpp"

namespace exabragg::physics {

struct OnSphere {
  Vec3 direction;   ///< That of the ray.
  double excess;    ///< |k i + g| - k before the turn, in 1/Å.
  double delta_psi; ///< The turn in radians, which is positive from inside the sphere.
};

/// `beam` is the unit vector i along which photons of the wavenumber `k` travel.
EXABRAGG_INLINE OnSphere turned_onto_sphere(Vec3 g, Vec3 beam, double k) {
  const double length = norm(g) + 1e-300;
  const double along = dot(g, beam);
  const double sine = lesser(length / (2 * k), 1.0); // Of Bragg's angle.
  const Vec3 across = multiply_add(-along, beam, g);
  const double stretch = 2 * sine * root((1 - sine * sine) / greater(norm2(across), 1e-30));
  return {multiply_add(stretch, across, (1 - 2 * sine * sine) * beam),
          norm(multiply_add(k, beam, g)) - k,
          std::asin(greater(lesser(-along / length, 1.0), -1.0)) - std::asin(sine)};
}

/// How far dxtbx (model/parallax_correction.h) takes a ray to go before it is counted, in mm. It
/// is the mean path of the absorbed photons, times their share.
EXABRAGG_INLINE double dxtbx_parallax_mm(double path_mm, double attenuation_per_mm) {
  const double length_mm = attenuation_per_mm > 0 ? 1 / attenuation_per_mm : 0;
  return attenuation_per_mm > 0
             ? length_mm - (path_mm + length_mm) * decay(attenuation_per_mm * path_mm)
             : 0;
}

} // namespace exabragg::physics
