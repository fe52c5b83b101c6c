// Random numbers that depend only on a seed, a purpose and a number, such as a shot's. The
// distributions are written here because those of <random> differ between standard libraries.
#pragma once

#include "simtbx/model/linear.hpp"
#include "simtbx/model/quantile.hpp"

#include <array>
#include <cstdint>
#include <string_view>

namespace exabragg::experiment {

/// A stream of 2³³ draws of 64 bits. Streams that differ in any argument are independent.
class Random {
public:
  Random(std::int64_t seed, std::string_view purpose, std::int64_t number = 0);

  std::uint64_t bits();
  /// A seed for something else.
  std::int64_t seed() { return static_cast<std::int64_t>(bits() >> 1); }
  /// A stream of its own, for a user who may take any number of draws.
  Random split() { return {seed(), "split"}; }

  /// From 0 up to, but without, 1.
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  /// From 0 up to, but without, `count`.
  std::int64_t below(std::int64_t count);
  /// Two independent standard normal numbers.
  std::array<double, 2> normal_pair();
  double normal() { return normal_pair()[0]; }
  /// With a scale of 1.
  double gamma(double shape);
  /// Its time is proportional to the mean.
  std::int64_t poisson(double mean);
  /// Uniform on the unit sphere.
  Vec3 direction();
  /// Uniform over all orientations.
  Mat3 rotation();

private:
  static constexpr std::size_t blocks = 8;

  void refill();

  std::uint64_t key_, number_;
  std::uint32_t purpose_, next_block_ = 0;
  std::array<std::uint64_t, 2 * blocks> ready_{};
  std::size_t taken_ = 2 * blocks;
};

} // namespace exabragg::experiment
