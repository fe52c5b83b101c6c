// A number that carries its derivatives along, one to each of a worker's lanes (forward-mode
// differentiation). With it the continuous method's physics also gives its own gradient.
#pragma once

#include "simtbx/device/lanes.hpp"
#include "simtbx/physics/functions.hpp"

namespace exabragg::fit {

class Dual {
public:
  using Slopes = device::PerLane<double>;

  Dual() = default;
  EXABRAGG_INLINE explicit Dual(double value, const Slopes& slopes = {})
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
    return made(a.value_ * b.value_,
                [&](int l) { return std::fma(a.value_, b.slopes_[l], a.slopes_[l] * b.value_); });
  }
  friend EXABRAGG_INLINE Dual fma(const Dual& a, const Dual& b, const Dual& c) {
    return made(std::fma(a.value_, b.value_, c.value_), [&](int l) {
      return std::fma(a.value_, b.slopes_[l], std::fma(a.slopes_[l], b.value_, c.slopes_[l]));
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
    device::each_lane([&](int l) { result.slopes_[l] = slope(l); });
    return result;
  }

  /// A function of this number, from the function's value and slope there.
  [[nodiscard]] EXABRAGG_INLINE Dual chained(double value, double slope) const {
    return made(value, [&](int l) { return slope * slopes_[l]; });
  }

  double value_;
  Slopes slopes_;
};

} // namespace exabragg::fit
