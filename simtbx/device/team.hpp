// The threads of one worker, and how they are launched. KokkosTeam serves every backend. A worker
// of one thread needs none of its cooperation, and a vendor's warp may do the same work faster.
#pragma once

#include "simtbx/device/lanes.hpp"

#include <algorithm>

namespace exabragg::device {

using TeamMember = Kokkos::TeamPolicy<Space>::member_type;

template <int registers, class Scratch>
inline constexpr Demand demand_of{worker_threads, registers, sizeof(Scratch)};

/// Teams of this policy have `worker_threads` threads, which share a Scratch. Each thread has about
/// so many registers, or more on a card that holds too few such teams to use them all.
template <int registers, class Scratch>
using TeamsOf = Kokkos::TeamPolicy<
    Space, Kokkos::LaunchBounds<vendor::bounds_of(demand_of<registers, Scratch>).most_threads,
                                vendor::bounds_of(demand_of<registers, Scratch>).least_teams>>;

/// Every thread of the team must make the same calls, and all get the same results.
class KokkosTeam {
public:
  /// Threads show each other a word here. They use the two rows in turn, so one barrier is enough.
  struct alignas(16) Exchange {
    std::array<std::array<LaneBits, worker_threads>, 2> rows;
  };

  EXABRAGG_INLINE KokkosTeam(const TeamMember& member, Exchange& exchange)
      : member_(member), exchange_(exchange) {}

  [[nodiscard]] EXABRAGG_INLINE int rank() const { return member_.team_rank(); }
  /// Waits for all threads, which then see what each has written to the scratch.
  EXABRAGG_INLINE void barrier() const { member_.team_barrier(); }

  [[nodiscard]] EXABRAGG_INLINE int least(int value) const {
    return static_cast<int>(fold(static_cast<LaneBits>(value), [](LaneBits a, LaneBits b) {
      return static_cast<LaneBits>(std::min(static_cast<int>(a), static_cast<int>(b)));
    }));
  }

  /// Puts the bits of each thread's own lanes side by side.
  [[nodiscard]] EXABRAGG_INLINE LaneBits join_bits(LaneBits own) const {
    return fold(own << rank() * lanes_per_thread, [](LaneBits a, LaneBits b) { return a | b; });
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
    for (std::size_t i = 0; i < count; ++i) {
      if (const float total = sum(values[i]); rank() == 0) {
        use(static_cast<int>(i), total);
      }
    }
    barrier();
  }

  /// Queues body(team, scratch) on at least as many teams as can run at once.
  template <class Scratch, int registers, class Body>
  static void launch(const Space& space, const std::string& label, const Body& body) {
    // No GPU runs its greatest number of threads if each has more than 64 registers.
    const int threads =
        on_gpu && registers > 64 ? device_concurrency() / registers * 64 : device_concurrency();
    TeamsOf<registers, Shared<Scratch>> policy(space, std::max(threads / worker_threads, 1),
                                               worker_threads);
    policy.set_scratch_size(0, Kokkos::PerTeam(sizeof(Shared<Scratch>) + alignof(Shared<Scratch>)));
    launch_lightly(label, policy, Start<Scratch, Body>{body});
  }

  template <class Scratch> struct Shared {
    Exchange exchange;
    Scratch scratch;
  };

  template <class Scratch, class Body> struct Start {
    Body body;

    EXABRAGG_FLAT KOKKOS_FUNCTION void operator()(const TeamMember& member) const {
      auto* shared = static_cast<Shared<Scratch>*>(member.team_scratch(0).get_shmem_aligned(
          sizeof(Shared<Scratch>), alignof(Shared<Scratch>)));
      member.team_barrier(); // The team may just have served another rank of its league.
      body(KokkosTeam(member, shared->exchange), shared->scratch);
    }
  };

private:
  /// Joins all the threads' words. Votes are frequent, and this is quicker than a team's reduction:
  /// each thread joins one group of the words, and then the groups' results.
  template <class Join>
  [[nodiscard]] EXABRAGG_INLINE LaneBits fold(LaneBits word, Join join) const {
    constexpr int groups = worker_threads < 8 ? worker_threads : 8;
    constexpr int in_group = worker_threads / groups;
    const auto joined = [&](int first, int count) {
      turn_ ^= 1;
      auto& row = exchange_.rows[turn_];
      row[rank()] = word;
      barrier();
      LaneBits all = row[first];
      for (int i = 1; i < count; ++i) {
        all = join(all, row[first + i]);
      }
      return all;
    };
    if constexpr (in_group > 1) {
      word = joined((rank() & (groups - 1)) * in_group, in_group);
    }
    return joined(0, groups);
  }

  const TeamMember& member_;
  Exchange& exchange_;
  mutable int turn_ = 0;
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
    for (std::size_t i = 0; i < count; ++i) {
      use(static_cast<int>(i), values[i]);
    }
  }

  template <class Scratch, int registers, class Body>
  static void launch(const Space& space, const std::string& label, const Body& body) {
    Kokkos::parallel_for(label, Kokkos::RangePolicy<Space>(space, 0, device_concurrency()),
                         [&body](int /*worker*/) { start<Scratch>(body); });
  }

private:
  template <class Scratch, class Body>
  EXABRAGG_FLAT __attribute__((noinline)) static void start(const Body& body) {
    Scratch scratch;
    body(SingleThread{}, scratch);
  }
};

#ifdef EXABRAGG_WARP
/// To Kokkos, a warp is a team of one thread with as many vector lanes.
struct WarpTeam : vendor::Warp {
  template <class Scratch, int registers, class Body>
  static void launch(const Space& space, const std::string& label, const Body& body) {
    const int warps = resident(space, demand_of<registers, Scratch>);
    launch_lightly(label, TeamsOf<registers, Scratch>(space, warps, 1, size),
                   Start<Scratch, Body>{body});
  }

  template <class Scratch, class Body> struct Start {
    Body body;

    EXABRAGG_INLINE void operator()(const TeamMember& /*member*/) const {
      body(WarpTeam{}, scratch<Scratch>());
    }
  };
};

using Team = std::conditional_t<lanes == vendor::Warp::size && worker_threads == lanes, WarpTeam,
                                KokkosTeam>;
#else
using Team = std::conditional_t<worker_threads == 1 && !on_gpu, SingleThread, KokkosTeam>;
#endif

} // namespace exabragg::device
