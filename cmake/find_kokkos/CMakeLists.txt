# Tells scripts/common.sh where an installed Kokkos is, without loading it.
cmake_minimum_required(VERSION 3.22)
project(find_kokkos CXX)
find_path(
  folder KokkosConfig.cmake
  HINTS ENV Kokkos_DIR ENV Kokkos_ROOT ENV CONDA_PREFIX
  PATHS ENV CMAKE_PREFIX_PATH ${CMAKE_SYSTEM_PREFIX_PATH}
  PATH_SUFFIXES lib/cmake/Kokkos lib64/cmake/Kokkos lib/${CMAKE_LIBRARY_ARCHITECTURE}/cmake/Kokkos
  NO_DEFAULT_PATH)
if(folder)
  message(STATUS "Kokkos folder: ${folder}")
endif()
