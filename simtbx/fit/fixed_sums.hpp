// Tables of sums in fixed point, whose bits do not depend on the order of their terms.
// fixed_add.hpp has the kernels' side.
#pragma once

#include "simtbx/device/fixed_point.hpp"
#include "simtbx/device/memory.hpp"

namespace exabragg::fit {

inline constexpr std::size_t bytes_per_sum =
    sizeof(double) + device::FixedPoint::limbs * sizeof(std::int64_t);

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
  [[nodiscard]] std::span<const double> finish() const;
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
