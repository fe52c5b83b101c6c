// A worker's lanes, and the part of them that one thread holds. A GPU's thread holds one lane, and
// a CPU's thread holds them all in its vector registers. The build may choose other numbers.
#pragma once

#include "simtbx/device/kokkos.hpp"
#include "simtbx/model/linear.hpp"

#include <array>
#include <cstdint>

namespace exabragg::device {

#ifdef EXABRAGG_LANES
inline constexpr int lanes = EXABRAGG_LANES;
#else
inline constexpr int lanes = vendor::usual_lanes;
#endif
static_assert(lanes == 16 || lanes == 32 || lanes == 64);

#ifdef EXABRAGG_WORKER_THREADS
inline constexpr int worker_threads = EXABRAGG_WORKER_THREADS;
#else
inline constexpr int worker_threads = on_gpu ? lanes : 1;
#endif
inline constexpr int lanes_per_thread = lanes / worker_threads;
static_assert(lanes_per_thread * worker_threads == lanes);

/// A bit for each of a worker's lanes.
using LaneBits = std::conditional_t<lanes <= 32, std::uint32_t, std::uint64_t>;

/// One value for each of a thread's lanes, indexed by the argument that each_lane passes.
template <class T> using PerLane = std::array<T, lanes_per_thread>;

/// One vector for each lane, stored by component so that loops over lanes vectorise.
template <class T, int width = lanes_per_thread> struct VectorPerLane {
  std::array<T, width> x, y, z;

  EXABRAGG_INLINE Vector<T> operator[](int l) const { return {x[l], y[l], z[l]}; }
  EXABRAGG_INLINE void set(int l, Vector<T> v) {
    x[l] = v.x;
    y[l] = v.y;
    z[l] = v.z;
  }
};

/// Calls body(l) for each of this thread's lanes. scripts/test-vectorised checks that g++ makes
/// vector code of it, so a loop that cannot be that is written as a plain one.
#ifdef EXABRAGG_HAS_VENDOR
template <int width = lanes_per_thread, class Body> EXABRAGG_INLINE void each_lane(Body body) {
  for (int l = 0; l < width; ++l) {
    body(l);
  }
}
#else
// g++ flattens no function whose inlining is forced. Left out of line, a short loop may stay
// scalar.
template <int width = lanes_per_thread, class Body> EXABRAGG_FLAT inline void each_lane(Body body) {
#pragma omp simd
  for (int l = 0; l < width; ++l) {
    body(l);
  }
}
#endif

/// Joins a thread's values by halves, which fixes the order of a sum. For an OpenMP reduction, g++
/// 12 would join them one by one in memory.
template <class T, std::size_t count, class Join>
EXABRAGG_INLINE T joined_in_thread(const std::array<T, count>& values, Join join) {
  if constexpr (count == 1) {
    return values[0];
  } else {
    std::array<T, count / 2> halved;
    for (std::size_t i = 0; i < count / 2; ++i) {
      halved[i] = join(values[i], values[i + count / 2]);
    }
    return joined_in_thread(halved, join);
  }
}

/// The least of value(l) over this thread's lanes.
template <class Value> EXABRAGG_INLINE int least_in_thread(Value value) {
  PerLane<int> values;
  each_lane([&](int l) { values[l] = value(l); });
  int result = values[0];
#ifndef EXABRAGG_HAS_VENDOR
#pragma omp simd reduction(min : result)
#endif
  for (int l = 0; l < lanes_per_thread; ++l) {
    result = values[l] < result ? values[l] : result;
  }
  return result;
}

/// Whether test(l) holds for any of this thread's lanes.
template <class Test> EXABRAGG_INLINE bool any_in_thread(Test test) {
  return least_in_thread([&](int l) { return test(l) ? 0 : 1; }) == 0;
}

/// Sets bit l for each of this thread's lanes for which test(l) holds.
template <class Test> EXABRAGG_INLINE LaneBits bits_in_thread(Test test) {
  // g++ 12 does not vectorise the two loops as one.
  PerLane<LaneBits> bits;
  each_lane([&](int l) { bits[l] = test(l) ? LaneBits{1} << l : LaneBits{0}; });
  return joined_in_thread(bits, [](LaneBits a, LaneBits b) { return a | b; });
}

template <std::size_t count>
EXABRAGG_INLINE float sum_in_thread(const std::array<float, count>& values) {
  return joined_in_thread(values, [](float a, float b) { return a + b; });
}

} // namespace exabragg::device
