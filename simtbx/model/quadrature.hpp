#pragma once

#include "simtbx/model/linear.hpp"

#include <utility>

namespace exabragg::detail {

struct GaussNode {
  double place, weight;
};

/// Node `i` of the Gauss-Legendre rule with `count` nodes from 0 to 1, by Newton's method. The
/// nodes fall with `i`.
inline GaussNode gauss_legendre(int i, int count) {
  double x = std::cos(pi * (i + 0.75) / (count + 0.5));
  double slope = 1;
  for (int iteration = 0; iteration < 4; ++iteration) {
    double value = 1;
    double previous = 0;
    for (int n = 1; n <= count; ++n) {
      previous = std::exchange(value, ((2 * n - 1) * x * value - (n - 1) * previous) / n);
    }
    slope = count * (x * value - previous) / (x * x - 1);
    x -= value / slope;
  }
  return {(1 + x) / 2, 1 / ((1 - x * x) * slope * slope)};
}

} // namespace exabragg::detail
