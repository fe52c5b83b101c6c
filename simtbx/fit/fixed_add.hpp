// How kernels add to FixedSums.
#pragma once

#include "simtbx/device/fixed_add.hpp"
#include "simtbx/device/worker.hpp"
#include "simtbx/fit/fixed_sums.hpp"
#include "simtbx/physics/functions.hpp"

namespace exabragg::fit {

/// Adds `term` to `sum`, which is one of the doubles of `sums`. One that is too large for
/// the limbs makes it infinite.
template <class Record>
// NOLINTNEXTLINE(misc-const-correctness): Kokkos writes through its address.
EXABRAGG_INLINE void add(const FixedSums<Record>& sums, double& sum, double term) {
  const auto count = static_cast<std::int64_t>(sums.records.size_bytes() / sizeof(double));
  std::int64_t* first = sums.limbs + (&sum - reinterpret_cast<double*>(sums.records.data()));
  if (!device::try_to_add({first, count}, term)) {
    Kokkos::atomic_add(&sum, HUGE_VAL);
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
      const double term = terms[i]; // nvcc would make such an index of a read under the condition.
      own = worker.thread() == i - first ? term : own;
    }
    if (own != 0) {
      add(sums, reinterpret_cast<double*>(&sums[number])[first + worker.thread()], own);
    }
  }
}

} // namespace exabragg::fit
