// How a beam's fluence varies across it. u is level and v is up, in µm from its middle.
#pragma once

#include "simtbx/physics/interval.hpp"

namespace exabragg::physics {

/// A point of a quadrature along one axis, and the part of the axis that it stands for.
struct Node {
  float place;
  Interval part;
};

struct Profile {
  struct Axis {
    float half;       ///< There is no light beyond this.
    float falloff;    ///< A Gaussian goes as exp(-falloff x²). Otherwise it is 0.
    float per_detail; ///< Points that are further apart than 1 over this would miss features.
    int pixels;       ///< Of a picture, or else 0.

    [[nodiscard]] EXABRAGG_INLINE Interval lit() const { return {-half, half}; }
  };

  Axis u, v;
  float peak;
  /// For a picture, its integral from the lowest corner up to each corner of a pixel, by rows, in
  /// units of the pixel's area.
  const double* sums;

  /// The fluence at a lit place, over the photons for each unit of the beam's width times its
  /// height. A picture gives its mean over the nodes' parts, so no pixel is missed.
  [[nodiscard]] EXABRAGG_INLINE float at(Node level, Node up) const {
    if (u.pixels == 0) {
      return peak * decay(u.falloff * square(level.place) + v.falloff * square(up.place));
    }
    const Ends x = ends_of(u, level.part);
    const Ends y = ends_of(v, up.part);
    const double light = (sum_to(x.high, y.high) - sum_to(x.low, y.high)) -
                         (sum_to(x.high, y.low) - sum_to(x.low, y.low));
    return static_cast<float>(greater(light / ((x.high - x.low) * (y.high - y.low)), 0.0));
  }

private:
  struct Ends {
    double low, high;
  };

  /// In pixels, and far enough apart for the sums' differences to keep their digits.
  static EXABRAGG_INLINE Ends ends_of(const Axis& axis, Interval part) {
    constexpr double least = 1e-3;
    const double scale = 0.5 * axis.pixels / axis.half;
    const double low = greater(lesser((part.low + axis.half) * scale, axis.pixels - least), 0.0);
    return {low, greater(lesser((part.high + axis.half) * scale, 1.0 * axis.pixels), low + least)};
  }

  [[nodiscard]] EXABRAGG_INLINE double sum_to(double x, double y) const {
    const int column = lesser(static_cast<int>(x), u.pixels - 1);
    const int row = lesser(static_cast<int>(y), v.pixels - 1);
    const auto along = [&](int at) {
      const double* pair = sums + (at * (u.pixels + 1) + column);
      return std::fma(x - column, pair[1] - pair[0], pair[0]);
    };
    return std::fma(y - row, along(row + 1) - along(row), along(row));
  }
};

} // namespace exabragg::physics
