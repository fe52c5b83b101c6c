// A reflection's rocking curve: how its intensity is distributed over its distance from the Ewald
// sphere, for one domain's rotation, one direction and one narrow range of wavelengths.
#pragma once

#include "simtbx/model/linear.hpp"

#include <algorithm>

namespace exabragg::detail {

/// A Gaussian or a tophat's parabola, drawn out evenly over `smear`. Lengths are in 1/Å.
class RockingCurve {
public:
  static RockingCurve gaussian(double variance, double smear) {
    // A short smear only adds its variance.
    return smear * smear < 0.25 * variance
               ? RockingCurve(std::sqrt(variance + smear * smear / 12), 0, false)
               : RockingCurve(std::sqrt(variance), smear, false);
  }
  /// This is the area of a ball's slices.
  static RockingCurve parabola(double radius) { return {radius, 0, true}; }

  /// About the curve's standard deviation.
  [[nodiscard]] double width() const { return scale_ + 0.3 * smear_; }

  [[nodiscard]] double density(double at) const {
    const double x = -std::abs(at) / scale_;
    if (parabola_) {
      return 0.75 * std::max(1 - x * x, 0.0) / scale_;
    }
    const double half = smear_ / (2 * scale_);
    return half > 0 ? (below(x + half) - below(x - half)) / smear_ : bell(x) / scale_;
  }

  /// The share of the curve that lies below `at`.
  [[nodiscard]] double cumulative(double at) const {
    const double x = -std::abs(at) / scale_;
    const double half = smear_ / (2 * scale_);
    const auto integral = [](double y) { return y * below(y) + bell(y); };
    double tail = 0;
    if (parabola_) {
      tail = x > -1 ? 0.5 + 0.75 * x - 0.25 * x * x * x : 0;
    } else {
      tail = half > 0 ? (integral(x + half) - integral(x - half)) / (2 * half) : below(x);
    }
    return at < 0 ? tail : 1 - tail;
  }

private:
  static constexpr double farthest = 9; ///< Beyond so many deviations, a Gaussian is taken as 0.

  RockingCurve(double scale, double smear, bool parabola)
      : scale_(scale), smear_(smear), parabola_(parabola) {}

  static double bell(double x) {
    return std::abs(x) < farthest ? std::exp(-x * x / 2) / std::sqrt(2 * pi) : 0;
  }
  static double below(double x) { return x > -farthest ? std::erfc(-x / std::sqrt(2.0)) / 2 : 0; }

  double scale_, smear_;
  bool parabola_;
};

} // namespace exabragg::detail
