// A worker is a row of lanes that run in step: a warp on a GPU, one thread's vector registers on a
// CPU. Control flow is the worker's; only arithmetic differs between lanes. Code that is written
// against Worker and PerLane is the same for both.
#pragma once

#include "simtbx/device/kokkos.hpp"
#include "simtbx/model/linear.hpp"

#include <array>

namespace exabragg::device {

inline constexpr int lanes = on_gpu ? 32 : 16;
inline constexpr int lanes_per_thread = on_gpu ? 1 : lanes;

/// One value for each lane, indexed by the argument that Worker::each passes.
template <class T> using PerLane = std::array<T, lanes_per_thread>;

/// One vector for each lane, stored by component so that loops over lanes vectorise.
template <class T> struct VectorPerLane {
  PerLane<T> x, y, z;

  EXABRAGG_INLINE Vector<T> operator[](int l) const { return {x[l], y[l], z[l]}; }
  EXABRAGG_INLINE void set(int l, Vector<T> v) {
    x[l] = v.x;
    y[l] = v.y;
    z[l] = v.z;
  }
};

/// One entry of the table that a worker's lanes share.
struct alignas(16) Staged {
  Vector<float> at;
  float weight;
};
inline constexpr int staged_entries = 128;

class Worker {
public:
  /// `table` has staged_entries, and is this worker's alone.
  EXABRAGG_INLINE explicit Worker(Staged* table) : table_(table) {}

  [[nodiscard]] EXABRAGG_INLINE Staged& staged(int i) const { return table_[i]; }

  /// Calls body(l) for every lane.
#ifdef __CUDACC__
  template <class Body> static EXABRAGG_INLINE void each(Body body) { body(0); }
#else
  template <class Body> __attribute__((flatten)) static void each(Body body) {
#pragma omp simd
    for (int l = 0; l < lanes_per_thread; ++l) {
      body(l);
    }
  }
#endif

  /// The lane's place in the row.
  static EXABRAGG_INLINE int lane([[maybe_unused]] int l) {
#ifdef __CUDA_ARCH__
    return static_cast<int>(threadIdx.x);
#else
    return l;
#endif
  }

  /// The least of value(l) over the lanes.
  template <class Value> static EXABRAGG_INLINE int least(Value value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    return __reduce_min_sync(all, value(0));
#elif defined(__CUDA_ARCH__)
    int result = value(0);
    for (int step = lanes / 2; step > 0; step /= 2) {
      result = min(result, __shfl_xor_sync(all, result, step));
    }
    return result;
#else
    PerLane<int> values;
    each([&](int l) { values[l] = value(l); });
    int result = values[0];
#pragma omp simd reduction(min : result)
    for (int l = 0; l < lanes_per_thread; ++l) {
      result = values[l] < result ? values[l] : result;
    }
    return result;
#endif
  }
  template <class Value> static EXABRAGG_INLINE int greatest(Value value) {
    return -least([&](int l) { return -value(l); });
  }
  template <class Test> static EXABRAGG_INLINE bool any(Test test) {
    return least([&](int l) { return test(l) ? 0 : 1; }) == 0;
  }

  /// Calls body(i, true) for i from `first` to `end`. To hide their latency, a GPU overlaps `batch`
  /// calls at a time, and fills the last batch with calls of body(end - 1, false).
  template <int batch, class Body>
  static EXABRAGG_INLINE void repeat(int first, int end, Body body) {
#ifdef __CUDA_ARCH__
#pragma unroll 1
    for (; first + batch <= end; first += batch) {
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        body(first + i, true);
      }
    }
    if (batch > 1 && first < end) {
#pragma unroll
      for (int i = 0; i < batch - 1; ++i) {
        body(min(first + i, end - 1), first + i < end);
      }
    }
#else
    for (int i = first; i < end; ++i) {
      body(i, true);
    }
#endif
  }

  /// Calls body(i) for i < count, the lanes sharing the work. All then see what it has staged.
  template <class Body> static EXABRAGG_INLINE void share(int count, Body body) {
    converge();
    for (int i = lane(0); i < count; i += lanes / lanes_per_thread) {
      body(i);
    }
    converge();
  }

  /// The lanes share the work of test(i) for i < count. Then, in rising order, use(i) is called for
  /// each that passed.
  template <class Test, class Use>
  static EXABRAGG_INLINE void search(int count, Test test, Use use) {
#ifdef __CUDA_ARCH__
    for (int first = 0; first < count; first += lanes) {
      const auto passes = [&](int lane) { return first + lane < count && test(first + lane); };
      for_each_bit(vote(passes), first, use);
    }
#else
    for (int i = 0; i < count; ++i) {
      if (test(i)) {
        use(i);
      }
    }
#endif
  }

  /// The same for i in [begin, end), where the test is cheap and has no branches. It is called as
  /// test(first, lane) for whole rows, with `first` a multiple of `lanes`, two rows at a time.
  template <class Test, class Use>
  static EXABRAGG_INLINE void search_rows(int begin, int end, Test test, Use use) {
    for (int first = begin / lanes * lanes; first < end; first += 2 * lanes) {
      const auto row = [&](int from) -> std::uint64_t {
        return vote([&](int lane) { return test(from, lane); });
      };
      const bool both = first + lanes < end;
      std::uint64_t found =
          row(first) | (both || on_gpu ? row(both ? first + lanes : first) << lanes : 0);
      if (found != 0) {
        found &= ~std::uint64_t{0} << (begin > first ? begin - first : 0);
        found &= ~std::uint64_t{0} >> (end < first + 64 ? first + 64 - end : 0);
        for_each_bit(found, first, use);
      }
    }
  }

  /// Adds `count` to a counter that all workers share, and gives every lane its old value.
  static EXABRAGG_INLINE std::int64_t take(std::int64_t* counter, std::int64_t count = 1) {
#ifdef __CUDA_ARCH__
    const std::int64_t taken = lane(0) == 0 ? Kokkos::atomic_fetch_add(counter, count) : 0;
    return __shfl_sync(all, taken, 0);
#else
    return Kokkos::atomic_fetch_add(counter, count);
#endif
  }

private:
  static constexpr unsigned all = ~0U;

  /// One bit for each lane that passes(lane).
  template <class Test> static EXABRAGG_INLINE unsigned vote(Test passes) {
#ifdef __CUDA_ARCH__
    return __ballot_sync(all, passes(lane(0)));
#else
    // g++ 12 does not vectorise the two loops as one.
    PerLane<unsigned> bits;
    each([&](int l) { bits[l] = passes(l) ? 1U << l : 0U; });
    unsigned found = 0;
#pragma omp simd reduction(| : found)
    for (int l = 0; l < lanes_per_thread; ++l) {
      found |= bits[l];
    }
    return found;
#endif
  }

  template <class Bits, class Use>
  static EXABRAGG_INLINE void for_each_bit(Bits bits, int first, Use use) {
    for (; bits != 0; bits &= bits - 1) {
#ifdef __CUDA_ARCH__
      use(first + __ffsll(static_cast<long long>(bits)) - 1);
#else
      use(first + __builtin_ctzll(bits));
#endif
    }
  }

  static EXABRAGG_INLINE void converge() {
#ifdef __CUDA_ARCH__
    __syncwarp();
#endif
  }

  Staged* table_;
};

/// A value that all of a worker's lanes have in common, for state that outlives a hot loop. A GPU
/// keeps it in shared memory, which leaves that loop the registers to overlap its steps. The place
/// goes by the type, so only one Uniform of a type may live at a time; `Tag` tells others apart.
template <class T, class Tag = void> class Uniform {
public:
  EXABRAGG_INLINE explicit Uniform(const T& value)
#ifdef __CUDA_ARCH__
  {
    __syncwarp();
    if (Worker::lane(0) == 0) {
      new (place()) T(value);
    }
    __syncwarp();
  }
  EXABRAGG_INLINE const T& operator*() const { return *place(); }
#else
      : value_(value) {
  }
  EXABRAGG_INLINE const T& operator*() const { return value_; }
#endif
  EXABRAGG_INLINE const T* operator->() const { return &**this; }

private:
#ifdef __CUDA_ARCH__
  static __device__ __forceinline__ T* place() {
    __shared__ uint4 room[(sizeof(T) + 15) / 16];
    return reinterpret_cast<T*>(room);
  }
#else
  T value_;
#endif
};

#ifdef KOKKOS_ENABLE_CUDA

// Within a Kokkos policy's own loop, nvcc cannot tell that a warp's branches are uniform, and
// guards every one of them. A block of one warp, launched on Kokkos's stream, has no such loop.
template <int crowding, class Body>
__global__ __launch_bounds__(lanes, crowding) void run_worker(const __grid_constant__ Body body) {
  __shared__ Staged table[staged_entries];
  Worker worker(table);
  body(worker);
}

#else

template <class Body> __attribute__((flatten, noinline)) void run_worker(const Body& body) {
  std::array<Staged, staged_entries> table;
  Worker worker(table.data());
  body(worker);
}

#endif

/// Queues body(worker) on as many workers as run at once; they share out the work with take().
/// A GPU runs `crowding` of them on each multiprocessor, which limits their registers.
template <int crowding, class Body>
void launch_workers(const std::string& label, const Body& body) {
#ifdef KOKKOS_ENABLE_CUDA
  const Space space;
  cudaSetDevice(space.cuda_device());
  run_worker<crowding>
      <<<space.cuda_device_prop().multiProcessorCount * crowding, lanes, 0, space.cuda_stream()>>>(
          body);
  if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) {
    throw std::runtime_error(label + ": " + cudaGetErrorString(error));
  }
#else
  Kokkos::parallel_for(label, Kokkos::RangePolicy<Space>(0, device_concurrency()),
                       [&body](int /*worker*/) { run_worker(body); });
#endif
}

/// Queues body(i) for i < count.
template <class Body>
void launch_range(const std::string& label, std::int64_t count, const Body& body) {
  using Policy = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::int64_t>>;
  Kokkos::parallel_for(
      label,
      Kokkos::Experimental::require(Policy(0, count),
                                    Kokkos::Experimental::WorkItemProperty::HintLightWeight),
      body);
}

} // namespace exabragg::device
