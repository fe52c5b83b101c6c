// Kokkos, with what differs between its versions (3.4 to 5) and backends.
#pragma once

#include "simtbx/model/limits.hpp"

#include <Kokkos_Core.hpp>

#include <string_view>

namespace exabragg::device {

using Space = Kokkos::DefaultExecutionSpace;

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

#ifdef KOKKOS_ENABLE_CUDA

inline constexpr bool on_gpu = true;
using StagingSpace = Kokkos::CudaHostPinnedSpace;

inline int device_ordinal() { return Space().cuda_device(); }
inline std::string_view device_name() { return Space().cuda_device_prop().name; }
inline double available_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  cudaSetDevice(device_ordinal());
  cudaMemGetInfo(&free, &total);
  return static_cast<double>(free);
}

#else

inline constexpr bool on_gpu = false;
using StagingSpace = Kokkos::HostSpace;

inline int device_ordinal() { return 0; }
inline std::string_view device_name() { return "CPU"; }
inline double available_bytes() { return limits::host_memory_bytes(); }

#endif

} // namespace exabragg::device
