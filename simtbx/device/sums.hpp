// Sums over a worker's lanes, each in a fixed order.
#pragma once

#include "simtbx/device/worker.hpp"

namespace exabragg::device {

/// True for one of a worker's threads.
EXABRAGG_INLINE bool leads() { return Worker::lane(0) == 0; }

/// The sum of what each of a worker's threads holds, for all of them.
template <class Real> EXABRAGG_INLINE Real sum_over_threads(Real value) {
#ifdef __CUDA_ARCH__
  for (int step = lanes / 2; step > 0; step /= 2) {
    value += __shfl_xor_sync(~0U, value, step);
  }
#endif
  return value;
}

template <class Real> EXABRAGG_INLINE Vector<Real> sum_over_threads(Vector<Real> v) {
  return {sum_over_threads(v.x), sum_over_threads(v.y), sum_over_threads(v.z)};
}

/// An OpenMP reduction would let each inlined copy add in an order of its own.
template <std::size_t count> EXABRAGG_INLINE float sum_by_halves(std::array<float, count> values) {
  if constexpr (count == 1) {
    return values[0];
  } else {
    std::array<float, count / 2> halved;
    for (std::size_t i = 0; i < count / 2; ++i) {
      halved[i] = values[i] + values[i + count / 2];
    }
    return sum_by_halves(halved);
  }
}

EXABRAGG_INLINE float sum_over_lanes(const PerLane<float>& values) {
  return sum_over_threads(sum_by_halves(values));
}

EXABRAGG_INLINE Vector<float> sum_over_lanes(const VectorPerLane<float>& v) {
  return {sum_over_lanes(v.x), sum_over_lanes(v.y), sum_over_lanes(v.z)};
}

/// Calls use(row, sum) once for each of `rows`, whose count is a power of two. On a GPU the lanes
/// trade half of their rows at each step, which takes about one shuffle a row in place of five.
template <std::size_t count, class Use>
EXABRAGG_INLINE void sum_each_over_lanes(std::array<PerLane<float>, count> rows, Use use) {
#ifdef __CUDA_ARCH__
  constexpr int sharing = lanes / count;
#pragma unroll
  for (int half = count / 2; half > 0; half /= 2) {
    const bool upper = (Worker::lane(0) & half * sharing) != 0;
#pragma unroll
    for (int row = 0; row < static_cast<int>(count) / 2; ++row) {
      if (row < half) {
        const float low = rows[row][0];
        const float high = rows[row + half][0];
        rows[row][0] =
            (upper ? high : low) + __shfl_xor_sync(~0U, upper ? low : high, half * sharing);
      }
    }
  }
  for (int step = sharing / 2; step > 0; step /= 2) {
    rows[0][0] += __shfl_xor_sync(~0U, rows[0][0], step);
  }
  if (Worker::lane(0) % sharing == 0) {
    use(Worker::lane(0) / sharing, rows[0][0]);
  }
  __syncwarp();
#else
  for (std::size_t row = 0; row < count; ++row) {
    use(static_cast<int>(row), sum_over_lanes(rows[row]));
  }
#endif
}

} // namespace exabragg::device
