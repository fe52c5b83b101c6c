# The backend is the one that Kokkos was built with.
set(cache "$ENV{XDG_CACHE_HOME}")
if(NOT cache)
  set(cache "$ENV{HOME}/.cache")
endif()
set(debian_kokkos ${cache}/exabragg/kokkos) # Where scripts/build-debian-kokkos puts it.

set(chosen ${Kokkos_DIR} ${Kokkos_ROOT} $ENV{Kokkos_DIR} $ENV{Kokkos_ROOT} $ENV{KOKKOS_ROOT})
list(FILTER chosen EXCLUDE REGEX "-NOTFOUND$")
if(chosen)
  # No other will do, since it might have another backend.
  list(GET chosen 0 chosen)
  find_package(Kokkos QUIET PATHS ${chosen} ${chosen}/lib64/cmake NO_DEFAULT_PATH)
  if(NOT Kokkos_FOUND)
    message(FATAL_ERROR "There is no Kokkos in ${chosen}. Set Kokkos_ROOT to the prefix of one, "
                        "which holds lib/cmake/Kokkos, or unset it and Kokkos_DIR.")
  endif()
else()
  find_package(Kokkos QUIET PATHS ${debian_kokkos})
  if(NOT Kokkos_FOUND AND EXABRAGG_BUILD_KOKKOS)
    execute_process(COMMAND ${CMAKE_COMMAND} -E env CXX=${CMAKE_CXX_COMPILER} bash
                            ${PROJECT_SOURCE_DIR}/scripts/build-debian-kokkos ${debian_kokkos})
    find_package(Kokkos QUIET PATHS ${debian_kokkos})
  endif()
endif()
if(NOT Kokkos_FOUND OR Kokkos_VERSION VERSION_LESS 3.4)
  message(
    FATAL_ERROR
      "Kokkos 3.4 or later was not found. Install it (conda-forge's kokkos, Spack, a site module) "
      "and set Kokkos_ROOT to its prefix. On Debian, with a network, -DEXABRAGG_BUILD_KOKKOS=ON "
      "builds one. See docs/install.md.")
endif()
foreach(backend OPENMPTARGET OPENACC)
  if(backend IN_LIST Kokkos_DEVICES)
    message(FATAL_ERROR "This Kokkos has the ${backend} backend. Use one that docs/install.md lists.")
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
