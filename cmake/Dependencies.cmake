# Finds what is installed; downloads nothing. The backend is the one that Kokkos was built with.
include(${CMAKE_CURRENT_LIST_DIR}/KokkosFolder.cmake)
if(Kokkos_DIR)
  find_package(Kokkos QUIET NO_DEFAULT_PATH)
endif()
if(NOT Kokkos_FOUND OR Kokkos_VERSION VERSION_LESS 3.4)
  message(
    FATAL_ERROR
      "Kokkos 3.4 or later was not found. On Debian, run scripts/build-debian-kokkos in a checkout "
      "and try again. Elsewhere, install it (conda-forge's kokkos, Spack, a site module) and set "
      "Kokkos_ROOT to its prefix. See docs/install.md.")
endif()
foreach(backend OPENMPTARGET OPENACC)
  if(backend IN_LIST Kokkos_DEVICES)
    message(FATAL_ERROR "This Kokkos has the ${backend} backend. Use one that docs/gpu.md lists.")
  endif()
endforeach()
message(STATUS "Kokkos ${Kokkos_VERSION} with ${Kokkos_DEVICES}")

find_package(Threads REQUIRED)
find_package(HDF5 1.10.7 COMPONENTS C)
if(NOT HDF5_FOUND)
  message(
    FATAL_ERROR
      "HDF5 1.10.7 or later was not found. Install it (Debian's libhdf5-dev, conda-forge's hdf5, "
      "Spack, a site module) and, if it is not the system's, set HDF5_ROOT to its prefix.")
endif()
