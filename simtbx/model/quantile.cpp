#include "simtbx/model/quantile.hpp"

#include "simtbx/model/linear.hpp"

namespace exabragg {

// Abramowitz and Stegun's 26.2.22 is within 0.003, and each of Halley's steps cubes the error.
double normal_quantile(double share) {
  if (share >= 0.5) {
    return share == 0.5 ? 0 : -normal_quantile(1 - share);
  }
  const double t = std::sqrt(-2 * std::log(share));
  double x = (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t)) - t;
  for (int step = 0; step < 2; ++step) {
    const double excess = std::erfc(-x / std::sqrt(2.0)) / 2 - share;
    const double newton = excess * std::sqrt(2 * pi) * std::exp(x * x / 2);
    x -= newton / (1 + x * newton / 2);
  }
  return x;
}

} // namespace exabragg
