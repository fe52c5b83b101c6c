# tests/python runs this, and holds its images to those of the same job.
add_executable(series ../../examples/cpp/series.cpp)
target_link_libraries(series PRIVATE exabragg)
target_compile_options(series PRIVATE -O0)

find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  message(WARNING "Catch2 was not found, so there is no target exabragg_tests")
  return()
endif()

# These see Kokkos, and so go through a GPU's compiler.
add_library(exabragg_kernel_tests OBJECT EXCLUDE_FROM_ALL allocation_log.cpp kernel_demands.cpp
            worker_probes.cpp ../../examples/cpp/rectangle.cpp)
target_link_libraries(exabragg_kernel_tests PRIVATE exabragg_kernel_options)

add_executable(
  exabragg_tests EXCLUDE_FROM_ALL
  $<TARGET_OBJECTS:exabragg_kernel_tests>
  heap.cpp
  main.cpp
  random_spots.cpp
  shots.cpp
  test_batches.cpp
  test_cards.cpp
  test_continuous.cpp
  test_control_groups.cpp
  test_culling.cpp
  test_defaults.cpp
  test_experiment.cpp
  test_fit.cpp
  test_io.cpp
  test_memory.cpp
  test_noise.cpp
  test_physics.cpp
  test_policies.cpp
  test_refine.cpp
  test_rocking.cpp
  test_simulator.cpp
  test_spot_list.cpp
  test_worker.cpp)
target_link_libraries(exabragg_tests PRIVATE Catch2::Catch2 HDF5::HDF5 exabragg exabragg_io)
target_compile_definitions(exabragg_tests PRIVATE EXABRAGG_CATCH_MAJOR=${Catch2_VERSION_MAJOR})
target_compile_options(exabragg_tests PRIVATE -O0) # Quicker to compile than to optimise and run.
