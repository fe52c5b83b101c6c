# Finds what is installed; downloads nothing. The backend is the one that Kokkos was built with.
find_package(Kokkos QUIET)
if(NOT Kokkos_FOUND OR Kokkos_VERSION VERSION_LESS 3.4)
  message(
    FATAL_ERROR
      "Kokkos 3.4 or later was not found. Install it (conda-forge's kokkos, Spack, a site module) "
      "and set Kokkos_ROOT to its prefix. On Debian, `scripts/build-debian-kokkos PREFIX` builds "
      "one with threads.")
endif()
foreach(backend HIP SYCL OPENMPTARGET OPENACC)
  if(backend IN_LIST Kokkos_DEVICES)
    message(FATAL_ERROR "This Kokkos has the ${backend} backend. Use one with OpenMP or CUDA.")
  endif()
endforeach()
message(STATUS "Kokkos ${Kokkos_VERSION} with ${Kokkos_DEVICES}")

find_package(Threads REQUIRED)
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
