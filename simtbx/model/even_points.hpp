// Points of equal weight that stand for independent random variables. They are spread more evenly
// than draws would be, and their means, covariances and third moments are exact.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace exabragg::detail {

enum class Law : std::uint8_t {
  uniform,
  normal,
  mixed ///< Normal, times a factor that is uniform from 0 to 1 and that all such variables share.
};

/// Each variable's values at `least` points or a few more, with a mean of 0 and a variance of 1.
/// The first variable is sampled best.
std::vector<std::vector<double>> even_points(std::span<const Law> laws, std::int64_t least);

} // namespace exabragg::detail
