// Factors that depend on a ray's direction alone: solid angle, absorption in the air and the
// sensor, the beamstop and polarization. Refraction is neglected.
// But for the air's, the formulas are nanoBragg's (Holton et al., FEBS J. 281, 4046, 2014), taken
// at every sample point.
#pragma once

#include "simtbx/physics/functions.hpp"

namespace exabragg::physics {

struct Ray {
  Vec3 direction;
  double cos_incidence;    ///< To the panel's normal.
  double inverse_distance; ///< 1/mm
};

EXABRAGG_INLINE Ray ray_to(Vec3 point_mm, Vec3 normal) {
  const double inverse_distance = inverse_root(norm2(point_mm));
  const Vec3 direction = inverse_distance * point_mm;
  return {direction, dot(direction, normal), inverse_distance};
}

EXABRAGG_INLINE double solid_angle(const Ray& ray, double area_mm2) {
  return area_mm2 * ray.cos_incidence * square(ray.inverse_distance);
}

/// The share of a ray's photons that `layer` absorbs; `opacity` is a layer's thickness over the
/// attenuation length.
template <class Real> EXABRAGG_INLINE Real captured(Real opacity, int layer, Real cos_incidence) {
  const Real path = opacity * reciprocal(cos_incidence);
  return decay(static_cast<Real>(layer) * path) * loss(path);
}

/// The share of a ray's photons that cross the air between the sample and a panel's front face;
/// `opacity` is the distance to that face's plane over the air's attenuation length.
template <class Real> EXABRAGG_INLINE Real transmitted(Real opacity, Real cos_incidence) {
  return decay(opacity * reciprocal(cos_incidence));
}

/// The mean depth at which photons are absorbed, as a share of the thickness. `path` is the ray's
/// way through the sensor, in attenuation lengths.
EXABRAGG_INLINE float mean_depth(double path) {
  const auto x = static_cast<float>(path);
  return x < 0.5F ? 0.5F - x / 12 : reciprocal(x) - decay(x) * reciprocal(loss(x));
}

/// A beamstop, with lengths divided by its distance. Without one, the lengths are 0.
struct Shadow {
  Vec3 towards, along_arm, across_arm;
  double radius, arm_half_width;

  [[nodiscard]] EXABRAGG_INLINE bool covers(Vec3 direction) const {
    const double depth = dot(direction, towards);
    const double along = dot(direction, along_arm);
    const double across = dot(direction, across_arm);
    const bool on_disc = std::sqrt(square(along) + square(across)) < radius * depth;
    const bool on_arm = along >= 0 && std::fabs(across) < arm_half_width * depth;
    return on_disc || on_arm;
  }
};

/// P, for the unit `electric` vector across the unit `incident` direction (Kahn's factor K).
template <class T>
EXABRAGG_INLINE T polarization(Vector<T> direction, Vector<T> incident, Vector<T> electric,
                               double kahn) {
  return T((1 - kahn) * 0.5) * (T(1) + square(dot(direction, incident))) +
         T(kahn) * greater(T(1) - square(dot(direction, electric)), T(0));
}

} // namespace exabragg::physics
