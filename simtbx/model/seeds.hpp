// NumPy's SeedSequence, which is O'Neill's seed_seq_fe with a pool of four words. A series seeds
// several generators for each shot, and NumPy's own takes longer than the rest of a draw.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace exabragg::detail {

/// What SeedSequence(entropy, spawn_key=key).generate_state(4, uint64) gives.
std::array<std::uint64_t, 4> seed_state(std::span<const std::uint64_t> entropy,
                                        std::span<const std::uint64_t> key);

} // namespace exabragg::detail
