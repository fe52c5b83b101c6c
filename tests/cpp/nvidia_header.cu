// Uses every member of NVIDIA's header, so that nvcc compiles them all without Kokkos or a GPU.
#include "simtbx/physics/functions.hpp"

using namespace exabragg;
using device::vendor::Warp;

/// This stands in for Kokkos::Cuda.
struct Space {
  explicit Space(cudaStream_t stream);
  int cuda_device() const;
  cudaStream_t cuda_stream() const;
  const cudaDeviceProp& cuda_device_prop() const;
};

__global__ void use_warp(float* values) {
  using namespace physics;
  float& scratch = Warp::scratch<float>();
  const float x = values[Warp::rank()];
  scratch = lesser(power_of_two(x), greater(reciprocal(x), root(x))) + wave(x).sine * inverse_root(x);
  Warp::barrier();
  const auto first = Warp::from_first(Warp::least(Warp::join_bits(x > 0)));
  Warp::sum_each(std::array{scratch, static_cast<float>(Warp::sum(inverse_root(1.0 * first)))},
                 [&](int i, float sum) { values[i] = sum; });
}

double use_all(const Space& space, float* values) {
  use_warp<<<Warp::resident(space, {Warp::size, 128, 4}), Warp::size>>>(values);
  using namespace device::vendor;
  static_assert(bounds_of({Warp::size, 128, 4}).most_threads == 512);
  const Visit visit(0);
  const Queue<Space> queue;
  const Event event(queue.space, true);
  return event.reached() ? free_bytes(space, name(space).size()) : event.seconds_since(event);
}
