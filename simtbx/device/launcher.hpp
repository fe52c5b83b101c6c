// Tells Kokkos this process's rank on its node, by which it deals out the GPUs.
#pragma once

#include <functional>

namespace exabragg::device {

/// Calls `start`, during which Kokkos finds the rank that the innermost launcher gave. Afterwards
/// the environment is as it was, so that an MPI or a child process is not misled.
void with_local_rank(const std::function<void()>& start);

} // namespace exabragg::device
