// What a kernel's teams ask of a GPU, and what its compiler is told of that.
#pragma once

namespace exabragg::device {

struct Demand {
  int threads;
  int registers; ///< For each thread.
  int scratch_bytes;
};

/// A kernel that keeps within these starts on every card. NVIDIA's give a block 48 kB, of which
/// Kokkos and the team's own exchange need a part.
inline constexpr int most_registers = 255;
inline constexpr int most_scratch_bytes = 46 * 1024;

/// The two numbers of Kokkos::LaunchBounds.
struct Bounds {
  unsigned most_threads, least_teams;
};

} // namespace exabragg::device
