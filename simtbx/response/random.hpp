// Random numbers that depend only on a seed, a shot, a pixel and the number of the draw. The
// generator is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC 2011).
#pragma once

#include "simtbx/device/wide_lanes.hpp"
#include "simtbx/device/wide_product.hpp"
#include "simtbx/model/limits.hpp"
#include "simtbx/physics/functions.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>

namespace exabragg::response {

using namespace device::wide;
using physics::greater;
using physics::lesser;

/// Four random words for each lane.
struct Words {
  PerLane<std::uint32_t> a, b, c, d;
};

/// Turns a counter into random words, in place.
EXABRAGG_INLINE void philox(Words& words, std::uint64_t key) {
  using WordVector = std::conditional_t<sizeof(words.a) >= sizeof(device::WordVector),
                                        device::WordVector, std::uint32_t>;
  constexpr int in_vector = sizeof(WordVector) * 8 / 32;
  // A CPU's registers hold the words of so many vectors, whose steps overlap.
  constexpr int together = std::min(lanes_per_thread / in_vector, in_vector > 8 ? 4 : 2);
  struct Block {
    WordVector a, b, c, d;
  };
  for (int first = 0; first < lanes_per_thread; first += together * in_vector) {
    std::array<Block, together> blocks;
    const auto each_word = [&](auto use) {
      for (int i = 0; i < together; ++i) {
        const int l = first + i * in_vector;
        use(blocks[i].a, words.a[l]);
        use(blocks[i].b, words.b[l]);
        use(blocks[i].c, words.c[l]);
        use(blocks[i].d, words.d[l]);
      }
    };
    each_word(
        [](WordVector& held, std::uint32_t& lane) { std::memcpy(&held, &lane, sizeof held); });
    auto key_low = static_cast<std::uint32_t>(key);
    auto key_high = static_cast<std::uint32_t>(key >> 32);
    for (int round = 0; round < 10; ++round) {
      for (Block& block : blocks) {
        const auto of_a = device::wide_product(block.a, 0xD2511F53);
        const auto of_c = device::wide_product(block.c, 0xCD9E8D57);
        block.a = of_c.high ^ block.b ^ key_low;
        block.b = of_c.low;
        block.c = of_a.high ^ block.d ^ key_high;
        block.d = of_a.low;
      }
      key_low += 0x9E3779B9;
      key_high += 0xBB67AE85;
    }
    each_word(
        [](WordVector& held, std::uint32_t& lane) { std::memcpy(&lane, &held, sizeof held); });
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
    Words words;
    draw(number, words);
    return words;
  }
  EXABRAGG_INLINE void draw(std::uint32_t number, Words& words) const {
    static_assert(limits::shots <= std::int64_t{1} << 48);
    each_lane([&](int l) {
      words.a[l] = static_cast<std::uint32_t>(pixels[l]);
      words.b[l] = static_cast<std::uint32_t>(pixels[l] >> 32);
      words.c[l] = static_cast<std::uint32_t>(shot);
      words.d[l] = static_cast<std::uint32_t>(shot >> 32) | number << 16;
    });
    philox(words, static_cast<std::uint64_t>(seed));
  }
};

/// Uniform on (-1/2, 1/2).
template <class Real> EXABRAGG_INLINE Real centred(std::uint32_t word) {
  return std::fma(static_cast<Real>(static_cast<std::int32_t>(word)), Real(0x1p-32), Real(0x1p-33));
}

/// 1/2 - |centred(word)|, with one rounding.
template <class Real> EXABRAGG_INLINE Real from_nearer_end(std::uint32_t word) {
  const std::uint32_t odd = 2 * word + 1;
  return static_cast<Real>(static_cast<std::int32_t>(word) < 0 ? odd : 0 - odd) * Real(0x1p-33);
}

/// Uniform on (0, 1). Only float64 has the digits for the second word.
template <class Real> EXABRAGG_INLINE Real fine_uniform(std::uint32_t first, std::uint32_t second) {
  const Real coarse = Real(0.5) + centred<Real>(first);
  return sizeof(Real) == sizeof(float) ? coarse : coarse + centred<Real>(second) * Real(0x1p-32);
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
