// Sums to which many threads add, and whose bits do not depend on the order. Each is kept in fixed
// point, in limbs of 64-bit integers, whose additions are exact and so commute. A term goes into
// the two limbs that hold its leading 36 bits or more. fixed_add.hpp has the kernels' side.
#pragma once

#include "simtbx/device/vendor.hpp"

#include <bit>
#include <cmath>
#include <cstdint>

namespace exabragg::device {

inline constexpr int exponent_bias = 1023;
inline constexpr int mantissa_bits = 52;

EXABRAGG_INLINE double two_to_the(int exponent) {
  return std::bit_cast<double>(static_cast<std::int64_t>(exponent + exponent_bias)
                               << mantissa_bits);
}

/// One sum, whose limbs start at 0 and lie `stride` words apart.
struct FixedPoint {
  static constexpr int limbs = 6;
  /// The other 27 bits of a limb take the carries of at least 134 million terms.
  static constexpr int limb_bits = 36;
  /// Terms are rounded to 2⁻⁸⁴, or 5e-26.
  static constexpr int least_exponent = -84;

  std::int64_t* first;
  std::int64_t stride;

  /// Once no thread adds any more.
  [[nodiscard]] EXABRAGG_INLINE double value() const {
    double sum = 0;
    for (int limb = limbs - 1; limb >= 0; --limb) {
      sum = std::fma(static_cast<double>(first[limb * stride]),
                     two_to_the(least_exponent + limb_bits * limb), sum);
    }
    return sum;
  }
};

} // namespace exabragg::device
