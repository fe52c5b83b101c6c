// The kernels of a refinement, which work spot by spot.
#pragma once

#include "simtbx/fit/likelihood.hpp"
#include "simtbx/physics/rocking.hpp"
#include "simtbx/refine/records.hpp"
#include "simtbx/scene/scene.hpp"

namespace exabragg::refine {

/// The spots and their pixels, on the device.
struct Boxes {
  std::span<const Spot> spots;
  std::span<const std::int64_t> first_pixels; ///< There is one for each spot.
  std::span<const float> photons;             ///< A pixel that does not count has NaN.
  /// The boxes that overlap spot i's are `neighbours` from `first_neighbours[i]` to the next's.
  std::span<const std::int32_t> first_neighbours, neighbours;
  /// Each spot's own model, and the sum of its neighbours', in each of its pixels.
  std::span<float> models, others;
  std::span<const physics::SpectrumPeak> spectra; ///< By still.
};

struct Evaluation {
  scene::Scene scene; ///< It has an exposure for each of `variables`.
  std::span<const Variables> variables;
  std::span<const Trial> trials;
  std::span<const Block> blocks;
  fit::Likelihood likelihood;
  /// Each trial's entries in Boxes::models move so far towards its model, from 0 to 1.
  float blend;
  WingWeights wings;
  bool with_derivatives, by_wings;
  std::span<Sums> sums;             ///< There is one for each block, which starts at 0.
  std::span<MeasuredSpot> measured; ///< There is one for each trial, or none.
  std::span<Rocking> rockings;      ///< Likewise.
  std::int64_t* taken;              ///< A counter that starts at 0.
};

/// Queues setting the sums and the measurements.
void evaluate(const Boxes& boxes, const Evaluation& evaluation);
/// Queues setting Boxes::others from Boxes::models.
void share_models(const Boxes& boxes);

} // namespace exabragg::refine
