# The host values need no Kokkos, so jobs can be checked where there is no GPU driver.
add_library(
  exabragg_model STATIC
  model/background.cpp
  model/beam.cpp
  model/crystal.cpp
  model/detector.cpp
  model/error.cpp
  model/limits.cpp
  model/shot.cpp
  model/structure_factors.cpp)
target_link_libraries(exabragg_model PUBLIC exabragg_options)
