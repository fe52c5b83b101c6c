// Kokkos, with what differs between its versions (3.4 to 5).
#pragma once

#include "simtbx/device/vendor.hpp"

#include <Kokkos_Core.hpp>

#include <bit>
#include <type_traits>

namespace exabragg::device {

using Space = Kokkos::DefaultExecutionSpace;

/// Whether kernels run on a device with its own memory. SYCL's CPU device counts as one.
inline constexpr bool on_gpu = !std::is_same_v<Space, Kokkos::DefaultHostExecutionSpace>;

#ifdef KOKKOS_HAS_SHARED_HOST_PINNED_SPACE
using StagingSpace = Kokkos::SharedHostPinnedSpace;
#else
using StagingSpace = Kokkos::HostSpace;
#endif

inline void start_kokkos() {
#if KOKKOS_VERSION >= 30700
  Kokkos::initialize(Kokkos::InitializationSettings().set_disable_warnings(true));
#else
  Kokkos::InitArguments arguments;
  arguments.disable_warnings = true;
  Kokkos::initialize(arguments);
#endif
}

inline int device_concurrency() {
#if KOKKOS_VERSION >= 40000
  return Space().concurrency();
#else
  return Space::concurrency();
#endif
}

/// The instance on which work is queued: that of the Stream in use, or else a common one. Call
/// within run().
Space current_space();

/// The place of the lowest bit that is set; there must be one.
template <class Bits> EXABRAGG_INLINE int lowest_bit(Bits bits) {
#if KOKKOS_VERSION >= 40100
  return Kokkos::Experimental::countr_zero_builtin(bits);
#else
  return std::countr_zero(bits);
#endif
}

template <class Bits> EXABRAGG_INLINE int bit_count(Bits bits) {
#if KOKKOS_VERSION >= 40100
  return Kokkos::Experimental::popcount_builtin(bits);
#else
  return std::popcount(bits);
#endif
}

/// Queues a kernel. Without the hint, Kokkos may pass a large body through constant memory, and
/// wait for the kernel before.
template <class Policy, class Body>
void launch_lightly(const std::string& label, const Policy& policy, const Body& body) {
  using Kokkos::Experimental::WorkItemProperty;
  Kokkos::parallel_for(
      label, Kokkos::Experimental::require(policy, WorkItemProperty::HintLightWeight), body);
}

struct IdleTeam {
  KOKKOS_FUNCTION void operator()(const Kokkos::TeamPolicy<Space>::member_type& /*team*/) const {}
};

/// Kokkos calls a GPU's allocator at every launch of teams, until one has asked for global scratch.
inline void reserve_team_scratch(const Space& space) {
  if (on_gpu) {
    Kokkos::parallel_for(
        "exabragg::reserve",
        Kokkos::TeamPolicy<Space>(space, 1, 1).set_scratch_size(1, Kokkos::PerTeam(8)), IdleTeam{});
  }
}

/// Queues body(i) for i < count.
template <class Body>
void launch_range(const std::string& label, std::int64_t count, const Body& body) {
  launch_lightly(
      label, Kokkos::RangePolicy<Space, Kokkos::IndexType<std::int64_t>>(current_space(), 0, count),
      body);
}

} // namespace exabragg::device
