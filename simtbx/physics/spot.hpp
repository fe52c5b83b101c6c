// The lattice factor L of one mosaic domain, in the kinematic approximation, as (L/N)² at an offset
// δ from the nearest reflection. The shapes and their constants are nanoBragg's (Holton et al.,
// FEBS J. 281, 4046, 2014). Hard edges are decided in float64, whatever Real is.
#pragma once

#include "simtbx/model/crystal.hpp"
#include "simtbx/physics/functions.hpp"

#include <type_traits>

namespace exabragg::physics {

/// A Gaussian spot's (L/N)² is 2 to the power -gauss_halvings ρ².
inline constexpr double gauss_halvings = 2 * log2_e / gauss_width2;

/// H = ceil(h - 1/2), by component.
EXABRAGG_INLINE Vec3 nearest_reflection(Vec3 h) {
  return {std::ceil(h.x - 0.5), std::ceil(h.y - 0.5), std::ceil(h.z - 0.5)};
}

/// Whether the reflection at offset δ is the nearest.
EXABRAGG_INLINE bool is_nearest(Vec3 offset) {
  // Without short cuts, it vectorises.
  const auto holds = [](double delta) {
    return static_cast<int>(delta > -0.5) & static_cast<int>(delta <= 0.5);
  };
  return (holds(offset.x) & holds(offset.y) & holds(offset.z)) != 0;
}

/// The greatest 1/λ at which the difference `d - i` of two directions is within `q_max`.
EXABRAGG_INLINE double wavenumber_limit(Vec3 deflection, double q_max) {
  return q_max / norm(deflection);
}

/// An overall B weakens F² by so many e-folds at the scattering vector `g` of a reflection.
template <class T> EXABRAGG_INLINE T debye_waller_exponent(T b_factor_A2, Vector<T> g) {
  return T(0.5) * b_factor_A2 * norm2(g);
}
EXABRAGG_INLINE double debye_waller(double b_factor_A2, Vec3 g) {
  return std::exp(-debye_waller_exponent(b_factor_A2, g));
}

/// 2 to the power `exponent`, which is -gauss_halvings ρ²; 0 once it has halved `cutoff` times.
template <class Real> EXABRAGG_INLINE Real gauss_profile(Real exponent, Real cutoff) {
  const Real value = power_of_two(exponent);
  return exponent > -cutoff ? value : 0;
}

/// A sphere's transform: π/6 (3 (sin t - t cos t) / t³)², with t = πρ.
template <class Real> EXABRAGG_INLINE Real round_profile(Real rho2) {
  const Real t2 = Real(pi * pi) * rho2;
  const Real inverse = inverse_root(t2);
  const Wave<Real> at_t = wave(t2 * inverse);
  const Real far = std::fma(at_t.sine, inverse, -at_t.cosine) * square(inverse);
  // Near the centre the difference cancels.
  const Real near =
      polynomial(t2, 1 / 3., -1 / 30., 1 / 840., -1 / 45360., 1 / 3991680., -1 / 518918400.);
  return Real(1.5 * pi) * square(t2 < Real(std::is_same_v<Real, float> ? 3 : 0.04) ? near : far);
}

/// A parallelepiped's transform: Π (sin(π N δ) / (N sin(π δ)))².
template <class Real> EXABRAGG_INLINE Real square_profile(Vector<Real> cells, Vector<Real> offset) {
  Real above = 1;
  Real below = 1;
  const auto multiply = [&](Real count, Real delta) {
    const Fraction<Real> of_domain = sinc_fraction(Real(pi) * count * delta);
    above *= of_domain.above;
    below *= of_domain.below * sinc_pi(delta);
  };
  multiply(cells.x, offset.x);
  multiply(cells.y, offset.y);
  multiply(cells.z, offset.z);
  return square(above * reciprocal(below));
}

/// (L/N)², where ρ = |metric δ|. Only a Gaussian has a `cutoff`.
template <Shape shape, class Real>
EXABRAGG_INLINE Real spot_profile(const Mat3& metric, Vec3 offset, Real cutoff) {
  if constexpr (shape == Shape::square) {
    return square_profile(Vec3{metric.x.x, metric.y.y, metric.z.z}.as<Real>(), offset.as<Real>());
  } else {
    const double rho2 = norm2(metric * offset);
    if constexpr (shape == Shape::round) {
      return round_profile(static_cast<Real>(rho2));
    } else if constexpr (shape == Shape::tophat) {
      return rho2 < tophat_rim ? Real(1) : Real(0);
    } else {
      return gauss_profile(Real(-gauss_halvings) * static_cast<Real>(rho2), cutoff);
    }
  }
}

/// The k in (from, to] at which a reflection is the nearest to k `step`. Two neighbours compute the
/// same end, so exactly one of them has each term.
struct NearestSpan {
  double from, to;

  static EXABRAGG_INLINE NearestSpan of(Vec3 step, Vec3 index, double k_limit) {
    NearestSpan span{0, k_limit};
    const auto narrow = [&](double along, double whole) {
      const double nonzero = along + 1e-30;
      const double inverse = reciprocal(nonzero, static_cast<float>(nonzero));
      const double half = std::copysign(0.5, inverse);
      const double from = (whole - half) * inverse;
      const double to = (whole + half) * inverse;
      span = {from > span.from ? from : span.from, to < span.to ? to : span.to};
    };
    narrow(step.x, index.x);
    narrow(step.y, index.y);
    narrow(step.z, index.z);
    return span;
  }
};

/// The point of the line k `step` that is closest to `target`.
struct Closest {
  double k;
  double miss2; ///< The square of its distance from the target.
  float step2;

  static EXABRAGG_INLINE Closest on(Vec3 step, Vec3 target) {
    const double step2 = norm2(step) + 1e-30; // The direct beam's pixel has no step.
    const auto rough_step2 = static_cast<float>(step2);
    const double k = dot(step, target) * reciprocal(step2, rough_step2);
    return {k, norm2(multiply_add(-k, step, target)), rough_step2};
  }
};

/// Along the line that a spectrum traces through a Gaussian spot, the exponent is a parabola in
/// k = 1/λ: peak - (slope (k - centre))². It is found in float64 and then serves in float32, with
/// each k held as a sum of two floats.
struct GaussianLine {
  float peak, slope, centre, remainder;

  /// For a line in ρ. Its k may be counted from `origin`, in a `unit` whose inverse is `per_unit`.
  static EXABRAGG_INLINE GaussianLine at(const Closest& closest, double origin = 0,
                                         double per_unit = 1, float unit = 1) {
    const double place = (closest.k - origin) * per_unit;
    const auto centre = static_cast<float>(place);
    const float slope = unit * root(static_cast<float>(gauss_halvings) * closest.step2);
    return {static_cast<float>(-gauss_halvings * closest.miss2), slope, centre,
            slope * static_cast<float>(centre - place)};
  }

  [[nodiscard]] EXABRAGG_INLINE float distance(float k) const {
    return std::fma(slope, k - centre, remainder);
  }
  [[nodiscard]] EXABRAGG_INLINE float exponent(float k_high, float k_low) const {
    const float distance = std::fma(slope, k_high - centre, std::fma(slope, k_low, remainder));
    return std::fma(-distance, distance, peak);
  }
};

} // namespace exabragg::physics
