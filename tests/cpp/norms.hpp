// How far an image is from the truth.
#pragma once

#include <cmath>
#include <vector>

namespace exabragg::test {

/// In L2, as a share of the truth's norm.
inline double relative_error(const std::vector<double>& image, const std::vector<double>& truth) {
  double error2 = 0;
  double truth2 = 0;
  for (std::size_t i = 0; i < truth.size(); ++i) {
    error2 += std::pow(image[i] - truth[i], 2);
    truth2 += std::pow(truth[i], 2);
  }
  return std::sqrt(error2 / truth2);
}

} // namespace exabragg::test
