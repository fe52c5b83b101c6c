// How kernels add to FixedSums.
#pragma once

#include "simtbx/device/worker.hpp"
#include "simtbx/fit/fixed_sums.hpp"
#include "simtbx/physics/functions.hpp"

namespace exabragg::fit {

inline constexpr int exponent_bias = 1023;
inline constexpr int mantissa_bits = 52;

EXABRAGG_INLINE double two_to_the(int exponent) {
  return std::bit_cast<double>(static_cast<std::int64_t>(exponent + exponent_bias)
                               << mantissa_bits);
}

/// Adds `term` to `sum`, which is one of the doubles of `sums`.
template <class Record>
// NOLINTNEXTLINE(misc-const-correctness): Kokkos writes through its address.
EXABRAGG_INLINE void add(const FixedSums<Record>& sums, double& sum, double term) {
  constexpr int bits = FixedPoint::limb_bits;
  const int exponent =
      static_cast<int>(std::bit_cast<std::int64_t>(std::fabs(term)) >> mantissa_bits) -
      exponent_bias;
  const int leading = (exponent - FixedPoint::least_exponent) / bits;
  if (leading >= FixedPoint::limbs) [[unlikely]] {
    Kokkos::atomic_add(&sum, HUGE_VAL);
    return;
  }
  const int limb = leading > 1 ? leading : 1;
  const double scaled = term * two_to_the(-FixedPoint::least_exponent - bits * limb);
  const double high = std::rint(scaled);
  const double low = std::rint((scaled - high) * two_to_the(bits));
  const auto count = static_cast<std::int64_t>(sums.records.size_bytes() / sizeof(double));
  std::int64_t* place =
      sums.limbs + (&sum - reinterpret_cast<double*>(sums.records.data())) + limb * count;
  if (high != 0) {
    Kokkos::atomic_add(place, static_cast<std::int64_t>(high));
  }
  if (low != 0) {
    Kokkos::atomic_add(place - count, static_cast<std::int64_t>(low));
  }
}

/// Adds a whole record, which all of a worker's threads hold. They share out its doubles.
template <class Record>
EXABRAGG_INLINE void add(const device::Worker& worker, const FixedSums<Record>& sums,
                         std::int64_t number, const Record& record) {
  constexpr int count = sizeof(Record) / sizeof(double);
  const auto terms = std::bit_cast<std::array<double, count>>(record);
  for (int first = 0; first < count; first += device::worker_threads) {
    double own = 0; // An index that differs between threads would take the terms out of registers.
    for (int i = first; i < first + device::worker_threads && i < count; ++i) {
      own = worker.thread() == i - first ? terms[i] : own;
    }
    if (own != 0) {
      add(sums, reinterpret_cast<double*>(&sums[number])[first + worker.thread()], own);
    }
  }
}

} // namespace exabragg::fit
