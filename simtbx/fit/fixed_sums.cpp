#include "simtbx/fit/fixed_add.hpp"

namespace exabragg::fit {
namespace {

struct JoinLimbs {
  std::span<double> sums;
  std::int64_t* limbs;

  EXABRAGG_INLINE void operator()(std::int64_t i) const {
    sums[i] += device::FixedPoint{limbs + i, static_cast<std::int64_t>(sums.size())}.value();
  }
};

} // namespace

void FixedTable::clear(std::size_t count) {
  count_ = count;
  if (memory_.size() < count * bytes_per_sum) {
    memory_ = device::Memory("gradient", count * bytes_per_sum);
  }
  if (count > 0) {
    memory_.clear();
  }
}

std::span<const double> FixedTable::finish() const {
  const auto sums = memory_.as<double>().first(count_);
  device::launch_range("exabragg::join limbs", std::ssize(sums), JoinLimbs{sums, limbs()});
  return sums;
}

device::Memory FixedTable::fetch_bytes() {
  if (count_ == 0) {
    return {};
  }
  const std::size_t bytes = finish().size_bytes();
  if (staged_.size() != bytes) {
    staged_ = device::Memory("gradient", bytes, device::Memory::Place::staging);
  }
  memory_.first(bytes).copy_to(staged_);
  return staged_;
}

} // namespace exabragg::fit
