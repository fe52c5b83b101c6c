// A number that carries its derivatives along, dealt out to a worker's lanes (forward-mode
// differentiation). With it the continuous method's physics also gives its own gradient.
#pragma once

#include "simtbx/device/lanes.hpp"
#include "simtbx/physics/functions.hpp"

namespace exabragg::fit {

/// Each lane has the slopes by `rows` variables, as numbers of the type `Real`.
template <int rows, class Real> class DualOf {
  using Dual = DualOf;

public:
  static constexpr int slope_count = rows * device::lanes_per_thread; ///< These are one thread's.
  using Slopes = std::array<Real, slope_count>;

  /// Calls body(place) for each of this thread's slopes.
  template <class Body> static EXABRAGG_INLINE void each_slope(Body body) {
    for (int row = 0; row < rows; ++row) {
      device::each_lane([&](int l) { body(row * device::lanes_per_thread + l); });
    }
  }

  DualOf() = default;
  EXABRAGG_INLINE explicit DualOf(double value, const Slopes& slopes = {})
      : value_(value), slopes_(slopes) {}

  EXABRAGG_INLINE explicit operator double() const { return value_; }
  [[nodiscard]] EXABRAGG_INLINE double slope(int l) const { return slopes_[l]; }

  friend EXABRAGG_INLINE Dual operator+(const Dual& a, const Dual& b) {
    return made(a.value_ + b.value_, [&](int l) { return a.slopes_[l] + b.slopes_[l]; });
  }
  friend EXABRAGG_INLINE Dual operator-(const Dual& a, const Dual& b) {
    return made(a.value_ - b.value_, [&](int l) { return a.slopes_[l] - b.slopes_[l]; });
  }
  friend EXABRAGG_INLINE Dual operator*(const Dual& a, const Dual& b) {
    const auto x = static_cast<Real>(a.value_);
    const auto y = static_cast<Real>(b.value_);
    return made(a.value_ * b.value_,
                [&](int l) { return std::fma(x, b.slopes_[l], a.slopes_[l] * y); });
  }
  friend EXABRAGG_INLINE Dual fma(const Dual& a, const Dual& b, const Dual& c) {
    const auto x = static_cast<Real>(a.value_);
    const auto y = static_cast<Real>(b.value_);
    return made(std::fma(a.value_, b.value_, c.value_), [&](int l) {
      return std::fma(x, b.slopes_[l], std::fma(a.slopes_[l], y, c.slopes_[l]));
    });
  }
  friend EXABRAGG_INLINE Dual greater(const Dual& a, const Dual& b) {
    return a.value_ > b.value_ ? a : b;
  }
  friend EXABRAGG_INLINE Dual reciprocal(const Dual& x) {
    const double value = physics::reciprocal(x.value_);
    return x.chained(value, -value * value);
  }
  friend EXABRAGG_INLINE Dual inverse_root(const Dual& x) {
    const double value = physics::inverse_root(x.value_);
    return x.chained(value, -0.5 * value * value * value);
  }
  friend EXABRAGG_INLINE Dual decay(const Dual& x) {
    const double value = physics::decay(x.value_);
    return x.chained(value, -value);
  }

private:
  template <class Slope> static EXABRAGG_INLINE Dual made(double value, Slope slope) {
    Dual result;
    result.value_ = value;
    each_slope([&](int l) { result.slopes_[l] = slope(l); });
    return result;
  }

  /// A function of this number, from the function's value and slope there.
  [[nodiscard]] EXABRAGG_INLINE Dual chained(double value, double slope) const {
    return made(value, [&](int l) { return static_cast<Real>(slope) * slopes_[l]; });
  }

  double value_;
  Slopes slopes_;
};

using Dual = DualOf<1, double>;

} // namespace exabragg::fit
