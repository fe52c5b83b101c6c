// A number that carries its derivatives along, dealt out to a worker's lanes (forward-mode
// differentiation). With it the continuous method's physics also gives its own gradient.
#pragma once

#include "simtbx/device/worker.hpp"
#include "simtbx/fit/variables.hpp"
#include "simtbx/physics/functions.hpp"

namespace exabragg::fit {

/// The derivatives are by each of the Variables. float32 serves, since they only steer steps.
class Dual {
  using Real = float;
  static constexpr int rows = (variable_count + device::lanes - 1) / device::lanes;

public:
  static constexpr int derivative_count = rows * device::lanes_per_thread; ///< In one thread.
  using Derivatives = std::array<Real, derivative_count>;

  /// The variable whose derivative a thread keeps at `place`. It may be beyond the last.
  static EXABRAGG_INLINE int variable_at(const device::Worker& worker, int place) {
    return place / device::lanes_per_thread * device::lanes +
           worker.lane(place % device::lanes_per_thread);
  }

  /// Calls body(place) for each of this thread's derivatives.
  template <class Body> static EXABRAGG_INLINE void each_derivative(Body body) {
    for (int row = 0; row < rows; ++row) {
      device::each_lane([&](int l) { body(row * device::lanes_per_thread + l); });
    }
  }

  Dual() = default;
  EXABRAGG_INLINE explicit Dual(double value, const Derivatives& derivatives = {})
      : derivatives_(derivatives), value_(value) {}

  EXABRAGG_INLINE explicit operator double() const { return value_; }
  [[nodiscard]] EXABRAGG_INLINE double derivative(int l) const { return derivatives_[l]; }

  friend EXABRAGG_INLINE Dual operator+(const Dual& a, const Dual& b) {
    return made(a.value_ + b.value_, [&](int l) { return a.derivatives_[l] + b.derivatives_[l]; });
  }
  friend EXABRAGG_INLINE Dual operator-(const Dual& a, const Dual& b) {
    return made(a.value_ - b.value_, [&](int l) { return a.derivatives_[l] - b.derivatives_[l]; });
  }
  friend EXABRAGG_INLINE Dual operator*(const Dual& a, const Dual& b) {
    const auto x = static_cast<Real>(a.value_);
    const auto y = static_cast<Real>(b.value_);
    return made(a.value_ * b.value_,
                [&](int l) { return std::fma(x, b.derivatives_[l], a.derivatives_[l] * y); });
  }
  friend EXABRAGG_INLINE Dual fma(const Dual& a, const Dual& b, const Dual& c) {
    const auto x = static_cast<Real>(a.value_);
    const auto y = static_cast<Real>(b.value_);
    return made(std::fma(a.value_, b.value_, c.value_), [&](int l) {
      return std::fma(x, b.derivatives_[l], std::fma(a.derivatives_[l], y, c.derivatives_[l]));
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
  template <class Derivative>
  static EXABRAGG_INLINE Dual made(double value, Derivative derivative) {
    Dual result;
    result.value_ = value;
    each_derivative([&](int l) { result.derivatives_[l] = derivative(l); });
    return result;
  }

  /// A function of this number, from the function's value and derivative there.
  [[nodiscard]] EXABRAGG_INLINE Dual chained(double value, double derivative) const {
    return made(value, [&](int l) { return static_cast<Real>(derivative) * derivatives_[l]; });
  }

  /// A CPU's vector loads are slow across two cache lines.
  alignas(sizeof(Derivatives) < 64 ? alignof(Real) : 64) Derivatives derivatives_;
  double value_;
};

} // namespace exabragg::fit
