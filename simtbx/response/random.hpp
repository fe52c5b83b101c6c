// Random numbers that depend only on a seed, a shot, a pixel and the number of the draw. The
// generator is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC 2011).
#pragma once

#include "simtbx/model/limits.hpp"
#include "simtbx/response/lanes.hpp"

namespace exabragg::response {

/// Four random words for each lane.
struct Words {
  PerLane<std::uint32_t> a, b, c, d;
};

/// Turns a counter into random words, in place.
EXABRAGG_INLINE void philox(Words& words, std::uint64_t key) {
  auto key_low = static_cast<std::uint32_t>(key);
  auto key_high = static_cast<std::uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    each_lane([&](int l) {
      const std::uint64_t first = std::uint64_t{0xD2511F53} * words.a[l];
      const std::uint64_t second = std::uint64_t{0xCD9E8D57} * words.c[l];
      words.a[l] = static_cast<std::uint32_t>(second >> 32) ^ words.b[l] ^ key_low;
      words.b[l] = static_cast<std::uint32_t>(second);
      words.c[l] = static_cast<std::uint32_t>(first >> 32) ^ words.d[l] ^ key_high;
      words.d[l] = static_cast<std::uint32_t>(first);
    });
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
}

/// Each step has a draw of its own, so that turning one on leaves the others' numbers alone.
/// Counting takes as many as it needs, from its own on.
enum Draw : std::uint8_t { flicker_draw, calibration_draw, read_out_draw, counting_draw };

/// The random numbers of one shot's pixels.
struct Stream {
  std::int64_t seed, shot;
  const PerLane<std::int64_t>& pixels;

  [[nodiscard]] EXABRAGG_INLINE Words draw(std::uint32_t number) const {
    static_assert(limits::shots <= std::int64_t{1} << 48);
    Words words;
    each_lane([&](int l) {
      words.a[l] = static_cast<std::uint32_t>(pixels[l]);
      words.b[l] = static_cast<std::uint32_t>(pixels[l] >> 32);
      words.c[l] = static_cast<std::uint32_t>(shot);
      words.d[l] = static_cast<std::uint32_t>(shot >> 32) | number << 16;
    });
    philox(words, static_cast<std::uint64_t>(seed));
    return words;
  }
};

/// Uniform on (-1/2, 1/2).
EXABRAGG_INLINE double centred(std::uint32_t word) {
  return (static_cast<std::int32_t>(word) + 0.5) * 0x1p-32;
}

/// Uniform on (0, 1], in steps of 5e-10 near 0, where the tails of distributions are decided.
EXABRAGG_INLINE float uniform(std::uint32_t word) {
  return (static_cast<float>(static_cast<std::int32_t>(word >> 1)) + 0.5F) * 0x1p-31F;
}

/// A standard normal number, by Box and Muller's method. It reaches 6.6.
EXABRAGG_INLINE double normal(std::uint32_t first, std::uint32_t second) {
  const float radius = physics::root(-2 * physics::logarithm(uniform(first)));
  const float cosine = physics::cos_pi(uniform(second) / 2);
  return (second & 1) == 0 ? radius * cosine : -radius * cosine;
}

} // namespace exabragg::response
