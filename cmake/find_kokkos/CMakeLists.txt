# Tells scripts/common.sh which Kokkos a build would take.
cmake_minimum_required(VERSION 3.22)
project(find_kokkos CXX)
include(../KokkosFolder.cmake)
if(Kokkos_DIR)
  message(STATUS "Kokkos folder: ${Kokkos_DIR}")
endif()
