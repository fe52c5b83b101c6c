// Elementary functions. In float64 they are the library's. In float32 they are short minimax
// polynomials that vectorise without -ffast-math, or a GPU's own instructions; each is good to
// about 2e-7.
#pragma once

#include "simtbx/model/linear.hpp"

#include <bit>
#include <cstdint>

namespace exabragg::physics {

inline constexpr double log2_e = 1.4426950408889634;
/// 1 / √(2π), the standard normal density at 0.
inline constexpr double normal_peak = 0.3989422804014327;

/// first + x (second + x (...))
template <class Real, class... Rest>
EXABRAGG_INLINE Real polynomial([[maybe_unused]] Real x, double first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return static_cast<Real>(first);
  } else {
    return std::fma(x, polynomial(x, rest...), static_cast<Real>(first));
  }
}

template <class Real> EXABRAGG_INLINE Real square(Real x) { return x * x; }
template <class Real> EXABRAGG_INLINE Real lesser(Real a, Real b) {
#ifdef EXABRAGG_INTRINSICS
  return device::vendor::lesser(a, b);
#else
  return a < b ? a : b;
#endif
}
template <class Real> EXABRAGG_INLINE Real greater(Real a, Real b) {
#ifdef EXABRAGG_INTRINSICS
  return device::vendor::greater(a, b);
#else
  return a > b ? a : b;
#endif
}

/// 2 to the power x. In float32, x must be from -125 to 125.
EXABRAGG_INLINE double power_of_two(double x) { return std::exp2(x); }
EXABRAGG_INLINE float power_of_two(float x) {
#ifdef EXABRAGG_INTRINSICS
  return device::vendor::power_of_two(x);
#elif defined(EXABRAGG_GPU_CODE)
  return std::exp2(x);
#else
  // Adding 1.5 x 2²³ leaves the nearest integer in the low bits.
  constexpr float rounder = 12582912;
  const float rounded = x + rounder;
  const float fraction = polynomial(x - (rounded - rounder), 1, 0.693146978, 0.240222421,
                                    0.0555073374, 0.00967151266, 0.00132647269);
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(fraction) +
                              (std::bit_cast<std::uint32_t>(rounded) << 23));
#endif
}

/// exp(-x), for x >= 0.
EXABRAGG_INLINE double decay(double x) { return std::exp(-x); }
EXABRAGG_INLINE float decay(float x) {
  return x < 86 ? power_of_two(static_cast<float>(-log2_e) * x) : 0;
}

/// 1 - exp(-x), for x >= 0.
EXABRAGG_INLINE double loss(double x) { return -std::expm1(-x); }
EXABRAGG_INLINE float loss(float x) {
  const float series = x * polynomial(-x, 1, 1 / 2., 1 / 6., 1 / 24., 1 / 120., 1 / 720.);
  return x < 0.3F ? series : 1 - decay(x);
}

/// sin(π x) / (π x), for |x| <= 1/2.
EXABRAGG_INLINE double sinc_pi(double x) { return x == 0 ? 1 : std::sin(pi * x) / (pi * x); }
EXABRAGG_INLINE float sinc_pi(float x) {
  return polynomial(x * x, 1, -1.64493336, 0.811716409, -0.190447381, 0.0247250301);
}

/// cos(π x), for |x| <= 1/2.
EXABRAGG_INLINE double cos_pi(double x) { return std::cos(pi * x); }
EXABRAGG_INLINE float cos_pi(float x) {
  return polynomial(x * x, 1, -4.93479552, 4.05845134, -1.33209386, 0.220080652);
}

template <class Real> struct Wave {
  Real sine, cosine;
};

/// The sine and cosine of an angle, or the negatives of both. In float32 their error is absolute:
/// about 4e-7, and that of the angle's last bit.
EXABRAGG_INLINE Wave<double> wave(double angle) { return {std::sin(angle), std::cos(angle)}; }
EXABRAGG_INLINE Wave<float> wave(float angle) {
#ifdef EXABRAGG_INTRINSICS
  return {device::vendor::sine(angle), device::vendor::cosine(angle)};
#else
  const float half_turns = static_cast<float>(1 / pi) * angle;
  const float rest = half_turns - std::rint(half_turns);
  return {static_cast<float>(pi) * rest * sinc_pi(rest), cos_pi(rest)};
#endif
}

template <class Real> struct Fraction {
  Real above, below;
};

/// sin(x) / x, or its negative. A product of several then takes only one division.
template <class Real> EXABRAGG_INLINE Fraction<Real> sinc_fraction(Real x) {
#ifdef EXABRAGG_INTRINSICS
  if constexpr (sizeof(Real) == sizeof(float)) {
    // Near 0 a GPU's sine has few good digits. The series is over its last coefficient, since an
    // instruction can hold only one constant.
    constexpr Real below = 1 / 0.00826454;
    constexpr Real second = -0.16666135 / 0.00826454;
    const Real x2 = x * x;
    const bool near = x2 < Real(0.25);
    return {near ? std::fma(x2, x2 + second, below) : wave(x).sine, near ? below : x};
  }
#endif
  const Real size = greater(std::fabs(x), Real(1e-9));
  return {wave(size).sine, size};
}

/// 1 / x, 1 / √x and √x, for x that is neither subnormal nor within a factor 4 of overflow.
EXABRAGG_INLINE double reciprocal(double x) { return 1 / x; }
EXABRAGG_INLINE float reciprocal(float x) {
#ifdef EXABRAGG_INTRINSICS
  return device::vendor::reciprocal(x);
#else
  return 1 / x;
#endif
}
/// 1 / x for x within float32's range. A series refines `rough`, which is x in float32, sooner than
/// a GPU divides.
EXABRAGG_INLINE double reciprocal(double x, float rough) {
  const double inverse = reciprocal(rough);
  const double error = std::fma(-x, inverse, 1.0);
  return std::fma(inverse, std::fma(error, error, error), inverse);
}
EXABRAGG_INLINE double inverse_root(double x) {
#ifdef EXABRAGG_INTRINSICS
  return device::vendor::inverse_root(x);
#else
  return 1 / std::sqrt(x);
#endif
}
EXABRAGG_INLINE float inverse_root(float x) {
#ifdef EXABRAGG_INTRINSICS
  return device::vendor::inverse_root(x);
#else
  return 1 / std::sqrt(x);
#endif
}
EXABRAGG_INLINE double root(double x) { return std::sqrt(x); }
EXABRAGG_INLINE float root(float x) {
#ifdef EXABRAGG_INTRINSICS
  return device::vendor::root(x);
#else
  return std::sqrt(x);
#endif
}

/// atanh(x) - x, for |x| <= 1/4.
EXABRAGG_INLINE float atanh_excess(float x) {
  return x * x * x * polynomial(x * x, 1 / 3., 1 / 5., 1 / 7., 1 / 9., 1 / 11., 1 / 13.);
}

/// ln x, for x > 0 that is not subnormal. Unlike the library's, it vectorises.
EXABRAGG_INLINE float logarithm(float x) {
  constexpr std::int32_t root_half = 0x3F3504F3;
  const auto bits = std::bit_cast<std::int32_t>(x);
  const std::int32_t exponent = (bits - root_half) >> 23;
  const auto near_one = std::bit_cast<float>(bits - exponent * (1 << 23));
  const float ratio = (near_one - 1) * reciprocal(near_one + 1);
  return std::fma(static_cast<float>(exponent), static_cast<float>(1 / log2_e),
                  2 * (ratio + atanh_excess(ratio)));
}

} // namespace exabragg::physics
