// A worker is a row of lanes that run in step: a team of threads on a GPU, and one thread's vector
// registers on a CPU. Control flow is the worker's, and only arithmetic differs between its lanes.
// Code that is written against Worker and PerLane is the same for every backend.
#pragma once

#include "simtbx/device/team.hpp"

#include <new>

namespace exabragg::device {

/// One entry of the table that a worker's lanes share.
struct alignas(16) Staged {
  Vector<float> at;
  float weight;
};
inline constexpr int staged_entries = 128;

/// The memory that a worker's threads share.
struct Scratch {
  std::array<Staged, staged_entries> table;
  alignas(16) std::array<std::byte, 512> uniforms; ///< The live values of Uniform, as a stack.
};

template <class T> class Uniform;

// NOLINTBEGIN(readability-static-accessed-through-instance): only some teams have no state.
class Worker {
public:
  EXABRAGG_INLINE Worker(Team team, Scratch& scratch) : team_(team), scratch_(scratch) {}

  [[nodiscard]] EXABRAGG_INLINE Staged& staged(int i) const { return scratch_.table[i]; }

  /// The scratch, as the extension of Scratch that the workers were launched with.
  template <class Shared> [[nodiscard]] EXABRAGG_INLINE Shared& scratch() const {
    return static_cast<Shared&>(scratch_);
  }
  /// Waits for all threads, which then see what each has written to the scratch.
  EXABRAGG_INLINE void barrier() const { team_.barrier(); }

  /// The place in the whole row of this thread's lane `l`.
  [[nodiscard]] EXABRAGG_INLINE int lane(int l) const { return thread() * lanes_per_thread + l; }
  /// This thread's number within the worker.
  [[nodiscard]] EXABRAGG_INLINE int thread() const { return team_.rank(); }

  /// The least of value(l) over the lanes.
  template <class Value> [[nodiscard]] EXABRAGG_INLINE int least(Value value) const {
    return team_.least(least_in_thread(value));
  }
  template <class Value> [[nodiscard]] EXABRAGG_INLINE int greatest(Value value) const {
    return -least([&](int l) { return -value(l); });
  }
  template <class Test> [[nodiscard]] EXABRAGG_INLINE bool any(Test test) const {
    return least([&](int l) { return test(l) ? 0 : 1; }) == 0;
  }

  /// Gives a bit for each lane for which test(l) holds.
  template <class Test> [[nodiscard]] EXABRAGG_INLINE LaneBits vote(Test test) const {
    return team_.join_bits(bits_in_thread(test));
  }
  /// The same from a thread's own bits, where it has found them in some other way.
  [[nodiscard]] EXABRAGG_INLINE LaneBits join_bits(LaneBits own) const {
    return team_.join_bits(own);
  }
  /// Calls use(l, rank) for this thread's lanes that have a bit, with the number of bits before it.
  template <class Use> EXABRAGG_INLINE void rank_among(LaneBits bits, Use use) const {
    constexpr LaneBits all = ~LaneBits{0} >> (8 * sizeof(LaneBits) - lanes_per_thread);
    int rank = bit_count(bits & ((LaneBits{1} << lane(0)) - 1));
    for (LaneBits own = bits >> lane(0) & all; own != 0; own &= own - 1) {
      use(lanes_per_thread == 1 ? 0 : lowest_bit(own), rank++);
      if constexpr (lanes_per_thread == 1) {
        break;
      }
    }
  }

  /// Every thread gets the sum of what each of them holds.
  template <class Real> [[nodiscard]] EXABRAGG_INLINE Real sum_over_threads(Real value) const {
    return team_.sum(value);
  }
  template <class Real>
  [[nodiscard]] EXABRAGG_INLINE Vector<Real> sum_over_threads(Vector<Real> v) const {
    return {team_.sum(v.x), team_.sum(v.y), team_.sum(v.z)};
  }
  [[nodiscard]] EXABRAGG_INLINE float sum_over_lanes(const PerLane<float>& values) const {
    return team_.sum(sum_in_thread(values));
  }
  [[nodiscard]] EXABRAGG_INLINE Vector<float> sum_over_lanes(const VectorPerLane<float>& v) const {
    return {sum_over_lanes(v.x), sum_over_lanes(v.y), sum_over_lanes(v.z)};
  }
  /// Has one thread call use(row, sum) for each of `rows`, whose count is a power of two.
  template <std::size_t count, class Use>
  EXABRAGG_INLINE void sum_each_over_lanes(const std::array<PerLane<float>, count>& rows,
                                           Use use) const {
    std::array<float, count> sums;
    for (std::size_t row = 0; row < count; ++row) {
      sums[row] = sum_in_thread(rows[row]);
    }
    team_.sum_each(sums, use);
  }

  /// Calls body(i) for i < count, with the threads sharing the work. All then see what it staged.
  template <class Body> EXABRAGG_INLINE void share(int count, Body body) const {
    team_.barrier();
    for (int i = thread(); i < count; i += worker_threads) {
      body(i);
    }
    team_.barrier();
  }

  /// The threads share the work of test(i) for i < count. Then all call use(i), in rising order,
  /// for each i that passed.
  template <class Test, class Use>
  EXABRAGG_INLINE void search(int count, Test test, Use use) const {
    if constexpr (worker_threads == 1) {
      for (int i = 0; i < count; ++i) {
        if (test(i)) {
          use(i);
        }
      }
    } else {
      for (int first = 0; first < count; first += lanes) {
        const auto passes = [&](int l) { return first + lane(l) < count && test(first + lane(l)); };
        for_each_bit(vote(passes), first, use);
      }
    }
  }

  /// Like search() for i in [begin, end), where the test is cheap and has no branches. It is
  /// called as test(first, lane) for whole rows, with `first` a multiple of `lanes`. Two rows are
  /// tested at a time if their votes fit in 64 bits.
  template <class Test, class Use>
  EXABRAGG_INLINE void search_rows(int begin, int end, Test test, Use use) const {
    constexpr int stride = lanes < 64 ? 2 * lanes : lanes;
    for (int first = begin / lanes * lanes; first < end; first += stride) {
      const auto row = [&](int from) -> std::uint64_t {
        return vote([&](int l) { return test(from, lane(l)); });
      };
      std::uint64_t found = row(first);
      if constexpr (stride > lanes) {
        // A GPU tests a row that is not needed sooner than it branches.
        const bool both = first + lanes < end;
        found |= both || on_gpu ? row(both ? first + lanes : first) << lanes : 0;
      }
      if (found != 0) {
        found &= ~std::uint64_t{0} << (begin > first ? begin - first : 0);
        found &= ~std::uint64_t{0} >> (end < first + 64 ? first + 64 - end : 0);
        for_each_bit(found, first, use);
      }
    }
  }

  /// Adds `count` to a counter that all workers share, and gives every thread its old value.
  [[nodiscard]] EXABRAGG_INLINE std::int64_t take(std::int64_t* counter,
                                                  std::int64_t count = 1) const {
    return team_.from_first(thread() == 0 ? Kokkos::atomic_fetch_add(counter, count) : 0);
  }

  /// Whether the host has set a flag by now. Every thread gets the same answer.
  [[nodiscard]] EXABRAGG_INLINE bool sees(const volatile std::int64_t* flag) const {
    return team_.from_first(*flag) != 0;
  }

private:
  template <class T> friend class Uniform;

  template <class Use>
  static EXABRAGG_INLINE void for_each_bit(std::uint64_t bits, int first, Use use) {
    for (; bits != 0; bits &= bits - 1) {
      use(first + lowest_bit(bits));
    }
  }

  Team team_;
  Scratch& scratch_;
  std::size_t uniform_bytes_ = 0;
};

/// A value that all of a worker's lanes have in common, for state that outlives a hot loop. A team
/// keeps it in the scratch, which leaves that loop the registers to overlap its steps. Each takes
/// the next free place there and frees it at the end of its scope, so no two live ones overlap.
template <class T> class Uniform {
public:
  EXABRAGG_INLINE Uniform(Worker& worker, const T& value)
      : worker_(worker), offset_(worker.uniform_bytes_), held_(hold(value)) {}
  EXABRAGG_INLINE ~Uniform() {
    if constexpr (shared) {
      worker_.uniform_bytes_ = offset_;
    }
  }
  Uniform(const Uniform&) = delete;
  Uniform& operator=(const Uniform&) = delete;

  EXABRAGG_INLINE const T& operator*() const {
    if constexpr (shared) {
      return *held_;
    } else {
      return held_;
    }
  }
  EXABRAGG_INLINE const T* operator->() const { return &**this; }

private:
  static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= 16);
  static constexpr bool shared = worker_threads > 1;
  using Held = std::conditional_t<shared, const T*, T>;

  EXABRAGG_INLINE Held hold(const T& value) {
    if constexpr (shared) {
      // The offsets are known once everything is inlined, so the check costs nothing.
      worker_.uniform_bytes_ += (sizeof(T) + 15) / 16 * 16;
      if (worker_.uniform_bytes_ > sizeof(Scratch::uniforms)) {
        Kokkos::abort("exabragg: the live values of Uniform do not fit in Scratch::uniforms");
      }
      T* place = reinterpret_cast<T*>(&worker_.scratch_.uniforms[offset_]);
      worker_.team_.barrier();
      if (worker_.thread() == 0) {
        new (place) T(value);
      }
      worker_.team_.barrier();
      return place;
    } else {
      return value;
    }
  }

  Worker& worker_;
  std::size_t offset_;
  Held held_;
};
// NOLINTEND(readability-static-accessed-through-instance)

/// Calls body(i, true) for i from `first` to `end`. To hide their latency, a GPU overlaps `batch`
/// calls at a time, and fills the last batch with calls of body(end - 1, false).
template <int batch, class Body> EXABRAGG_INLINE void repeat(int first, int end, Body body) {
#ifdef EXABRAGG_GPU_CODE
  EXABRAGG_ROLLED
  for (; first + batch <= end; first += batch) {
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      body(first + i, true);
    }
  }
  if (batch > 1 && first < end) {
#pragma unroll
    for (int i = 0; i < batch - 1; ++i) {
      body(first + i < end ? first + i : end - 1, first + i < end);
    }
  }
#else
  for (int i = first; i < end; ++i) {
    body(i, true);
  }
#endif
}

/// Adds to a value that no other thread uses. A GPU's atomic sum does not wait for the old value.
template <class Real> EXABRAGG_INLINE void add_to(Real& sum, Real added) {
#ifdef EXABRAGG_INTRINSICS
  vendor::add_to(sum, added);
#else
  sum += added;
#endif
}

template <class Body> struct WorkerStart {
  Body body;

  EXABRAGG_INLINE void operator()(Team team, Scratch& scratch) const {
    Worker worker(team, scratch);
    body(worker);
  }
};

/// Queues body(worker) on as many workers as run at once, which share out the work with take(). A
/// GPU gives each thread about so many `registers`: with fewer, it runs more workers at once.
template <int registers, class Shared = Scratch, class Body>
void launch_workers(const std::string& label, const Body& body) {
  static_assert(registers <= most_registers && sizeof(Shared) <= most_scratch_bytes);
  Team::launch<Shared, registers>(current_space(), label, WorkerStart<Body>{body});
}

} // namespace exabragg::device
