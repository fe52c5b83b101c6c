// The threads of one worker, and how they are launched. KokkosTeam serves every backend. A worker
// of one thread needs none of its cooperation, and a vendor's warp may do the same work faster.
#pragma once

#include "simtbx/device/lanes.hpp"

#include <algorithm>

namespace exabragg::device {

/// Every thread of the team must make the same calls, and all get the same results.
class KokkosTeam {
public:
  using Member = Kokkos::TeamPolicy<Space>::member_type;

  EXABRAGG_INLINE explicit KokkosTeam(const Member& member) : member_(member) {}

  [[nodiscard]] EXABRAGG_INLINE int rank() const { return member_.team_rank(); }
  /// Waits for all threads, which then see what each has written to the scratch.
  EXABRAGG_INLINE void barrier() const { member_.team_barrier(); }

  [[nodiscard]] EXABRAGG_INLINE int least(int value) const {
    member_.team_reduce(Kokkos::Min<int>(value));
    return value;
  }

  /// Puts the bits of each thread's own lanes side by side.
  [[nodiscard]] EXABRAGG_INLINE LaneBits join_bits(LaneBits own) const {
    own <<= rank() * lanes_per_thread;
    member_.team_reduce(Kokkos::BOr<LaneBits>(own));
    return own;
  }

  /// The value that the first thread has.
  [[nodiscard]] EXABRAGG_INLINE std::int64_t from_first(std::int64_t value) const {
    member_.team_broadcast(value, 0);
    return value;
  }

  template <class Real> [[nodiscard]] EXABRAGG_INLINE Real sum(Real value) const {
    member_.team_reduce(Kokkos::Sum<Real>(value));
    return value;
  }

  /// Has one thread call use(i, sum of values[i]) for each i, and then waits as barrier() does.
  template <std::size_t count, class Use>
  EXABRAGG_INLINE void sum_each(std::array<float, count> values, Use use) const {
    for (int i = 0; i < static_cast<int>(count); ++i) {
      if (const float total = sum(values[i]); rank() == 0) {
        use(i, total);
      }
    }
    barrier();
  }

  /// Queues body(team, scratch) on at least as many teams as can run at once.
  template <class Scratch, int registers, class Body>
  static void launch(const Space& space, const std::string& label, const Body& body) {
    using Bounds =
        Kokkos::LaunchBounds<worker_threads, vendor::least_occupancy(worker_threads, registers)>;
    Kokkos::TeamPolicy<Space, Bounds> policy(
        space, std::max(device_concurrency() / worker_threads, 1), worker_threads);
    policy.set_scratch_size(0, Kokkos::PerTeam(sizeof(Scratch) + alignof(Scratch)));
    Kokkos::parallel_for(label,
                         Kokkos::Experimental::require(
                             policy, Kokkos::Experimental::WorkItemProperty::HintLightWeight),
                         Start<Scratch, Body>{body});
  }

  template <class Scratch, class Body> struct Start {
    Body body;

    __attribute__((flatten)) KOKKOS_FUNCTION void operator()(const Member& member) const {
      void* scratch = member.team_scratch(0).get_shmem_aligned(sizeof(Scratch), alignof(Scratch));
      body(KokkosTeam(member), *static_cast<Scratch*>(scratch));
    }
  };

private:
  const Member& member_;
};

/// A team of one thread, whose scratch is on its stack.
struct SingleThread {
  static int rank() { return 0; }
  static void barrier() {}
  static int least(int value) { return value; }
  static LaneBits join_bits(LaneBits own) { return own; }
  static std::int64_t from_first(std::int64_t value) { return value; }
  template <class Real> static Real sum(Real value) { return value; }

  template <std::size_t count, class Use>
  static void sum_each(std::array<float, count> values, Use use) {
    for (int i = 0; i < static_cast<int>(count); ++i) {
      use(i, values[i]);
    }
  }

  template <class Scratch, int registers, class Body>
  static void launch(const Space& space, const std::string& label, const Body& body) {
    Kokkos::parallel_for(label, Kokkos::RangePolicy<Space>(space, 0, device_concurrency()),
                         [&body](int /*worker*/) { start<Scratch>(body); });
  }

private:
  template <class Scratch, class Body>
  __attribute__((flatten, noinline)) static void start(const Body& body) {
    Scratch scratch;
    body(SingleThread{}, scratch);
  }
};

#ifdef EXABRAGG_WARP
/// Kokkos does not launch a warp, so this tells Kokkos's profiling tools of it.
struct AnnouncedWarp : vendor::Warp {
  EXABRAGG_INLINE AnnouncedWarp(vendor::Warp /*warp*/) {} // NOLINT(*-explicit-*): it is one.

  template <class Scratch, int registers, class Body>
  static void launch(const Space& space, const std::string& label, const Body& body) {
    std::uint64_t kernel = 0;
    Kokkos::Tools::beginParallelFor(label, Kokkos::Tools::Experimental::device_id(space), &kernel);
    vendor::Warp::launch<Scratch, registers>(space, label, body);
    Kokkos::Tools::endParallelFor(kernel);
  }
};

using Team = std::conditional_t<lanes == vendor::Warp::size && worker_threads == lanes,
                                AnnouncedWarp, KokkosTeam>;
#else
using Team = std::conditional_t<worker_threads == 1 && !on_gpu, SingleThread, KokkosTeam>;
#endif

} // namespace exabragg::device
