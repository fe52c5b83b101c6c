cmake_minimum_required(VERSION 3.22)
project(exabragg VERSION 0.1.0 LANGUAGES C CXX)

option(EXABRAGG_NATIVE "Use all of this machine's vector instructions, not only AVX2" OFF)
option(EXABRAGG_TESTS "Add the C++ tests, as the target exabragg_tests" OFF)
option(EXABRAGG_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Dependencies.cmake)
include(cmake/CompileOptions.cmake)

add_subdirectory(simtbx)
if(SKBUILD)
  add_subdirectory(python/bindings)
endif()
