#include "simtbx/model/experiment/random.hpp"

#include "simtbx/model/philox.hpp"

#include <algorithm>

namespace exabragg::experiment {
namespace {

/// Fowler, Noll and Vo's FNV-1a.
std::uint32_t hashed(std::string_view text) {
  std::uint32_t hash = 0x811C9DC5;
  for (const char letter : text) {
    hash = (hash ^ static_cast<unsigned char>(letter)) * 0x01000193;
  }
  return hash;
}

} // namespace

Random::Random(std::int64_t seed, std::string_view purpose, std::int64_t number)
    : key_(static_cast<std::uint64_t>(seed)), number_(static_cast<std::uint64_t>(number)),
      purpose_(hashed(purpose)) {}

void Random::refill() {
  for (std::size_t block = 0; block < blocks; ++block) {
    std::uint32_t a = next_block_ + static_cast<std::uint32_t>(block);
    std::uint32_t b = purpose_; // A pixel's noise has the high word of its index here.
    auto c = static_cast<std::uint32_t>(number_);
    auto d = static_cast<std::uint32_t>(number_ >> 32);
    for (std::uint32_t round = 0; round < detail::philox_rounds; ++round) {
      detail::philox_round(a, b, c, d, key_, round);
    }
    ready_[2 * block] = std::uint64_t{b} << 32 | a;
    ready_[2 * block + 1] = std::uint64_t{d} << 32 | c;
  }
  next_block_ += blocks;
  taken_ = 0;
}

std::uint64_t Random::bits() {
  if (taken_ == ready_.size()) {
    refill();
  }
  return ready_[taken_++];
}

std::int64_t Random::below(std::int64_t count) {
  return std::min(static_cast<std::int64_t>(uniform() * static_cast<double>(count)), count - 1);
}

// Marsaglia's polar method, on a grid of 2³² by 2³² points that reaches 9.4 deviations.
std::array<double, 2> Random::normal_pair() {
  for (;;) {
    const std::uint64_t both = bits();
    const double x = (static_cast<std::int32_t>(both) + 0.5) * 0x1p-31;
    const double y = (static_cast<std::int32_t>(both >> 32) + 0.5) * 0x1p-31;
    if (const double square = x * x + y * y; square < 1) {
      const double stretch = std::sqrt(-2 * std::log(square) / square);
      return {stretch * x, stretch * y};
    }
  }
}

// Marsaglia and Tsang, ACM Trans. Math. Softw. 26, 363 (2000).
double Random::gamma(double shape) {
  if (shape < 1) {
    const double raised = gamma(shape + 1);
    return raised * std::pow(1 - uniform(), 1 / shape);
  }
  const double d = shape - 1.0 / 3;
  if (std::isinf(d)) {
    return d;
  }
  for (;;) {
    const double x = normal();
    const double root = 1 + x / std::sqrt(9 * d);
    const double v = root * root * root;
    if (v > 0 && std::log(1 - uniform()) < x * x / 2 + d * (1 - v + std::log(v))) {
      return d * v;
    }
  }
}

// Counts the events that exponential waiting times fit into the mean.
std::int64_t Random::poisson(double mean) {
  for (std::int64_t events = 0;; ++events) {
    mean += std::log(1 - uniform());
    if (mean <= 0) {
      return events;
    }
  }
}

Vec3 Random::direction() {
  const auto [x, y] = normal_pair();
  return unit(Vec3{x, y, normal()});
}

// The quaternion of four normal numbers is uniform on its sphere.
Mat3 Random::rotation() {
  const auto [w, x] = normal_pair();
  const auto [y, z] = normal_pair();
  const double s = 2 / (w * w + x * x + y * y + z * z);
  return {{1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)},
          {s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)},
          {s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)}};
}

} // namespace exabragg::experiment
