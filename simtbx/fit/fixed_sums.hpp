// Sums to which many workers add, and whose bits do not depend on the order. Each is kept in fixed
// point, in limbs of 64-bit integers, whose additions are exact and so commute. A term goes into
// the two limbs that hold its leading 36 bits or more. fixed_add.hpp has the kernels' side.
#pragma once

#include "simtbx/device/memory.hpp"

namespace exabragg::fit {

struct FixedPoint {
  static constexpr int limbs = 6;
  /// The other 27 bits of a limb take the carries of at least 134 million terms.
  static constexpr int limb_bits = 36;
  /// Terms are rounded to 2⁻⁸⁴, or 5e-26. One beyond 2¹³², which float32 could not hold either,
  /// makes its sum infinite.
  static constexpr int least_exponent = -84;
  static constexpr std::size_t bytes_per_sum = sizeof(double) + limbs * sizeof(std::int64_t);
};

/// A list of records that consist of doubles. Each double stands for its own limbs.
template <class Record> struct FixedSums {
  std::span<Record> records;
  std::int64_t* limbs; ///< As [limb, double], so that neighbouring lanes add to neighbouring words.

  [[nodiscard]] constexpr bool empty() const { return records.empty(); }
  constexpr Record& operator[](std::size_t number) const { return records[number]; }
};

/// The memory of such sums, which is kept from one use to the next. Call within device::run().
class FixedTable {
public:
  /// Queues setting `count` records to 0.
  template <class Record> FixedSums<Record> zeros(std::size_t count) {
    clear(count * sizeof(Record) / sizeof(double));
    return {memory_.as<Record>().first(count), limbs()};
  }
  /// Queues setting the records from their limbs, once. They stay on the device.
  std::span<const double> finish() const;
  /// Does that, and gives them on the host.
  template <class Record> [[nodiscard]] std::span<const Record> fetch() {
    return fetch_bytes().as<const Record>();
  }

private:
  void clear(std::size_t count);
  [[nodiscard]] std::int64_t* limbs() const { return memory_.as<std::int64_t>().data() + count_; }
  device::Memory fetch_bytes();

  std::size_t count_ = 0;
  device::Memory memory_, staged_;
};

} // namespace exabragg::fit
