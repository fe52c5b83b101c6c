// How a kernel adds to a FixedPoint.
#pragma once

#include "simtbx/device/fixed_point.hpp"
#include "simtbx/device/kokkos.hpp"

namespace exabragg::device {

/// Gives false, and adds nothing, for a term beyond 2¹³², which float32 could not hold either.
EXABRAGG_INLINE bool try_to_add(FixedPoint sum, double term) {
  constexpr int bits = FixedPoint::limb_bits;
  const int exponent =
      static_cast<int>(std::bit_cast<std::int64_t>(std::fabs(term)) >> mantissa_bits) -
      exponent_bias;
  const int leading = (exponent - FixedPoint::least_exponent) / bits;
  if (leading >= FixedPoint::limbs) [[unlikely]] {
    return false;
  }
  const int limb = leading > 1 ? leading : 1;
  const double scaled = term * two_to_the(-FixedPoint::least_exponent - bits * limb);
  const double high = std::rint(scaled);
  const double low = std::rint((scaled - high) * two_to_the(bits));
  std::int64_t* place = sum.first + limb * sum.stride;
  if (high != 0) {
    Kokkos::atomic_add(place, static_cast<std::int64_t>(high));
  }
  if (low != 0) {
    Kokkos::atomic_add(place - sum.stride, static_cast<std::int64_t>(low));
  }
  return true;
}

} // namespace exabragg::device
