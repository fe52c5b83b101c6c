// Folds numbers into 64 bits that are the same under every compiler, as std::hash's are not.
#pragma once

#include "simtbx/model/linear.hpp"

#include <bit>
#include <cstdint>
#include <optional>
#include <ranges>

namespace exabragg::detail {

class Digest {
public:
  template <class... Parts> Digest& add(const Parts&... parts) {
    (take(parts), ...);
    return *this;
  }
  [[nodiscard]] std::uint64_t value() const { return state_; }

private:
  /// The constants are those of SplitMix64 (Steele, Lea and Flood, OOPSLA 2014).
  void take(std::uint64_t word) {
    state_ = (state_ ^ word) + 0x9E3779B97F4A7C15;
    state_ = (state_ ^ state_ >> 30) * 0xBF58476D1CE4E5B9;
    state_ = (state_ ^ state_ >> 27) * 0x94D049BB133111EB;
    state_ ^= state_ >> 31;
  }
  /// Adding 0 makes the two zeros one.
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  void take(T number) {
    take(std::bit_cast<std::uint64_t>(static_cast<double>(number) + 0.0));
  }
  template <class T> void take(const Vector<T>& v) { add(v.x, v.y, v.z); }
  void take(const Mat3& m) { add(m.x, m.y, m.z); }
  template <class T> void take(const std::optional<T>& maybe) {
    add(maybe.has_value(), maybe.value_or(T{}));
  }
  template <class List>
    requires std::ranges::sized_range<List>
  void take(const List& list) {
    take(std::ranges::size(list));
    for (const auto& each : list) {
      take(each);
    }
  }

  std::uint64_t state_ = 0;
};

} // namespace exabragg::detail
