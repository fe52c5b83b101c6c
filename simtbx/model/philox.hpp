// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC 2011), which turns a counter and a key into four
// random words. simtbx/response/random.hpp has the same rounds on vectors, for the pixels' noise.
#pragma once

#include <cstdint>

namespace exabragg::detail {

inline constexpr std::uint32_t philox_rounds = 10;

/// Takes the counter through one of the rounds, in place.
inline void philox_round(std::uint32_t& a, std::uint32_t& b, std::uint32_t& c, std::uint32_t& d,
                         std::uint64_t key, std::uint32_t round) {
  const std::uint64_t first = std::uint64_t{0xD2511F53} * a;
  const std::uint64_t second = std::uint64_t{0xCD9E8D57} * c;
  const std::uint32_t key_low = static_cast<std::uint32_t>(key) + round * 0x9E3779B9;
  const std::uint32_t key_high = static_cast<std::uint32_t>(key >> 32) + round * 0xBB67AE85;
  a = static_cast<std::uint32_t>(second >> 32) ^ b ^ key_low;
  b = static_cast<std::uint32_t>(second);
  c = static_cast<std::uint32_t>(first >> 32) ^ d ^ key_high;
  d = static_cast<std::uint32_t>(first);
}

} // namespace exabragg::detail
