# The host values need no Kokkos, so jobs can be checked where there is no GPU driver.
add_library(
  exabragg_model STATIC
  check/sample_tracer.cpp
  check/tracer.cpp
  model/background.cpp
  model/beam.cpp
  model/control_groups.cpp
  model/course.cpp
  model/crystal.cpp
  model/detector.cpp
  model/dose.cpp
  model/error.cpp
  model/even_points.cpp
  model/experiment/attenuation.cpp
  model/experiment/background.cpp
  model/experiment/beam.cpp
  model/experiment/cell.cpp
  model/experiment/contents.cpp
  model/experiment/counts.cpp
  model/experiment/crystal.cpp
  model/experiment/detector.cpp
  model/experiment/elastic.cpp
  model/experiment/elements.cpp
  model/experiment/energy_bands.cpp
  model/experiment/exposure.cpp
  model/experiment/forms.cpp
  model/experiment/formula.cpp
  model/experiment/free_atoms.cpp
  model/experiment/inelastic.cpp
  model/experiment/labels.cpp
  model/experiment/lit_volume.cpp
  model/experiment/material.cpp
  model/experiment/mosaic.cpp
  model/experiment/named_detectors.cpp
  model/experiment/noise.cpp
  model/experiment/plausibility.cpp
  model/experiment/random.cpp
  model/experiment/resolver.cpp
  model/experiment/sample.cpp
  model/experiment/shot.cpp
  model/experiment/spectrum.cpp
  model/experiment/variable.cpp
  model/experiment/variation.cpp
  model/experiment/warnings.cpp
  model/fingerprint.cpp
  model/halo_samples.cpp
  model/limits.cpp
  model/linearity.cpp
  model/method.cpp
  model/noise.cpp
  model/outlook.cpp
  model/parts.cpp
  model/pixel_flaws.cpp
  model/prediction/cones.cpp
  model/prediction/shell.cpp
  model/prediction/spots.cpp
  model/prediction/targets.cpp
  model/profile.cpp
  model/quantile.cpp
  model/sample.cpp
  model/sampling.cpp
  model/shot.cpp
  model/structure_factors.cpp
  refine/rays.cpp)
target_link_libraries(exabragg_model PUBLIC exabragg_options)

# Only these include Kokkos, so only these go through a GPU's compiler.
add_library(
  exabragg_kernels OBJECT
  device/memory.cpp
  device/runtime.cpp
  device/stream.cpp
  finish/compressor.cpp
  finish/images.cpp
  fit/adjoint.cpp
  fit/adjoint_continuous.cpp
  fit/boxes.cpp
  fit/dispersion.cpp
  fit/fixed_sums.cpp
  refine/curves.cpp
  refine/kernels.cpp
  render/instances/full_detector_culled.cpp
  render/instances/full_detector_exact.cpp
  render/instances/pixel_list_culled.cpp
  render/instances/pixel_list_exact.cpp
  render/instances/shading_culled.cpp
  render/instances/shading_exact.cpp
  render/tally/continuous.cpp
  render/tally/discrete.cpp
  render/tally/rows.cpp
  response/instances/full_detector.cpp
  response/instances/pixel_list.cpp
  response/spread.cpp
  spots/kernels.cpp
  spots/sample_kernels.cpp)
target_link_libraries(exabragg_kernels PRIVATE exabragg_kernel_options)

add_library(
  exabragg STATIC
  $<TARGET_OBJECTS:exabragg_kernels>
  ../policies/full_detector.cpp
  ../policies/pixel_list.cpp
  device/launcher.cpp
  device/monitor.cpp
  device/staging_buffer.cpp
  device/task.cpp
  device/tiles.cpp
  fit/fit.cpp
  fit/lattices.cpp
  fit/observed.cpp
  fit/one_band.cpp
  fit/variables.cpp
  physics/amorphous.cpp
  physics/line_rule.cpp
  physics/rocking.cpp
  refine/spot_set.cpp
  render/shot_groups.cpp
  render/stage.cpp
  render/tally/tabulator.cpp
  render_queue.cpp
  response/margin.cpp
  response/pixel_set.cpp
  response/shares.cpp
  result.cpp
  scene/plan.cpp
  scene/plan_background.cpp
  scene/plan_continuous.cpp
  scene/plan_lattice.cpp
  scene/plan_rocking.cpp
  scene/plan_sample.cpp
  scene/plan_sources.cpp
  scene/uploads.cpp
  spots/builder.cpp)
target_link_libraries(exabragg PUBLIC exabragg_model INTERFACE $<LINK_ONLY:Kokkos::kokkos> Threads::Threads)

add_library(exabragg_io STATIC io/bitshuffle.cpp io/description.cpp io/frames.cpp io/hdf5.cpp)
target_link_libraries(exabragg_io PUBLIC exabragg_model PRIVATE HDF5::HDF5)
