# NVIDIA's GPUs. nvcc contracts products and sums unless it is told not to; clang follows the
# project's -ffp-contract=off.
set(dlpack_device kDLCUDA)
set(kernel_options)
if(NOT Kokkos_CXX_COMPILER_ID STREQUAL "Clang")
  set(kernel_options --fmad=false -expt-relaxed-constexpr)
endif()
