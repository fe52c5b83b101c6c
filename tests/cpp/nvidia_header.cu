// Uses every member of NVIDIA's header, so that nvcc compiles them all without Kokkos or a GPU.
#include "simtbx/physics/functions.hpp"

using namespace exabragg;
using device::vendor::Warp;

/// This stands in for Kokkos::Cuda.
struct Space {
  int cuda_device() const;
  const cudaDeviceProp& cuda_device_prop() const;
  cudaStream_t cuda_stream() const;
};

struct Body {
  float* values;

  __device__ void operator()(Warp warp, float& scratch) const {
    using namespace physics;
    const float x = values[warp.rank()];
    scratch = lesser(power_of_two(x), greater(reciprocal(x), root(x)));
    warp.barrier();
    const auto first = warp.from_first(warp.least(warp.join_bits(x > 0)));
    warp.sum_each(std::array{scratch, static_cast<float>(warp.sum(inverse_root(first)))},
                  [&](int i, float sum) { values[i] = sum; });
  }
};

double use_all(const Space& space, float* values) {
  Warp::launch<float, 128>(space, device::vendor::name(space), Body{values});
  return device::vendor::free_bytes(space, 0);
}
