// Factors that depend on a ray's direction alone: solid angle, absorption in the air and the
// sensor, the beamstop and polarization. Refraction is neglected.
// But for the air's, the formulas are nanoBragg's (Holton et al., FEBS J. 281, 4046, 2014), taken
// at every sample point.
#pragma once

#include "simtbx/physics/functions.hpp"

namespace exabragg::physics {

template <class Real> struct Ray {
  Vector<Real> direction;
  Real cos_incidence;    ///< To the panel's normal.
  Real inverse_distance; ///< 1/mm
};

template <class Real> EXABRAGG_INLINE Ray<Real> ray_to(Vector<Real> point_mm, Vector<Real> normal) {
  const Real inverse_distance = inverse_root(norm2(point_mm));
  const Vector<Real> direction = inverse_distance * point_mm;
  return {direction, dot(direction, normal), inverse_distance};
}

template <class Real> EXABRAGG_INLINE Real solid_angle(const Ray<Real>& ray, Real area_mm2) {
  return area_mm2 * ray.cos_incidence * square(ray.inverse_distance);
}

/// The share of a ray's photons that `layer` absorbs; `opacity` is a layer's thickness over the
/// attenuation length.
template <class Real> EXABRAGG_INLINE Real captured(Real opacity, int layer, Real cos_incidence) {
  const Real path = opacity * reciprocal(cos_incidence);
  return (layer == 0 ? 1 : decay(static_cast<Real>(layer) * path)) * loss(path);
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
  double edge; ///< The width of a soft edge, or 0.

  [[nodiscard]] EXABRAGG_INLINE bool exists() const { return radius > 0 || arm_half_width > 0; }

  template <class Real> [[nodiscard]] EXABRAGG_INLINE bool covers(Vector<Real> direction) const {
    const Real depth = dot(direction, towards.as<Real>());
    const Real along = dot(direction, along_arm.as<Real>());
    const Real across = dot(direction, across_arm.as<Real>());
    const bool on_disc = root(square(along) + square(across)) < static_cast<Real>(radius) * depth;
    const bool on_arm = along >= 0 && std::fabs(across) < static_cast<Real>(arm_half_width) * depth;
    return on_disc || on_arm;
  }
  /// The share that passes, for any edge.
  [[nodiscard]] EXABRAGG_INLINE double passes(Vec3 direction) const {
    return edge > 0 ? passes_softly(direction) : (covers(direction) ? 0 : 1);
  }
  /// The share that passes a soft edge: a cubic step in the distance from the outline. Inlined, it
  /// would slow a GPU's discrete spots even where there is no beamstop.
  [[nodiscard]] EXABRAGG_SELDOM double passes_softly(Vec3 direction) const {
    const double depth = dot(direction, towards);
    const double along = dot(direction, along_arm);
    const double across = dot(direction, across_arm);
    // A missing part is given a negative size, since a branch would keep this off vectors.
    const auto reach = [&](double size) { return (size - edge * (size == 0)) * depth; };
    const double from_disc = root(square(along) + square(across)) - reach(radius);
    const double from_arm = greater(-along, std::fabs(across) - reach(arm_half_width));
    const double x = lesser(greater(lesser(from_disc, from_arm) / (edge * depth) + 0.5, 0.0), 1.0);
    return depth > 0 ? x * x * (3 - 2 * x) : 1;
  }
  /// A sharp one that covers in float32 whatever this dims in float64.
  [[nodiscard]] EXABRAGG_INLINE Shadow widened() const {
    const double widest = greater(radius, arm_half_width) + edge;
    const double margin = 2e-6 * (1 + square(widest));
    return {towards,
            along_arm,
            across_arm,
            widest + margin,
            arm_half_width > 0 ? arm_half_width + edge + margin : 0,
            0};
  }
};

/// P, for the unit `electric` vector across the unit `incident` direction (Kahn's factor K).
template <class T, class Real>
EXABRAGG_INLINE T polarization(Vector<T> direction, Vector<T> incident, Vector<T> electric,
                               Real kahn) {
  return T((1 - kahn) / 2) * (T(1) + square(dot(direction, incident))) +
         T(kahn) * greater(T(1) - square(dot(direction, electric)), T(0));
}

} // namespace exabragg::physics
