# A project of its own, which builds against an installed exabragg.
cmake_minimum_required(VERSION 3.22)
project(exabragg_examples CXX)
set(CMAKE_CXX_EXTENSIONS OFF)

find_package(exabragg REQUIRED)

add_executable(still still.cpp)
target_link_libraries(still PRIVATE exabragg::exabragg)

add_executable(series series.cpp)
target_link_libraries(series PRIVATE exabragg::exabragg)

# This one uses Kokkos itself.
add_executable(views views.cpp)
target_link_libraries(views PRIVATE exabragg::kernel)

# Only this file compiles the kernel, so only it goes through a GPU's compiler.
add_library(rectangle OBJECT rectangle.cpp)
target_link_libraries(rectangle PRIVATE exabragg::kernel)

add_executable(own_policy own_policy.cpp $<TARGET_OBJECTS:rectangle>)
target_link_libraries(own_policy PRIVATE exabragg::exabragg)
