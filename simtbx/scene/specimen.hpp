// A lattice's sample, as the kernels read it.
#pragma once

#include "simtbx/physics/lit_region.hpp"
#include "simtbx/scene/slice.hpp"

namespace exabragg::scene {

/// A block of cells is one Gaussian's worth of a spot if it is no wider than either of these.
struct WidestBlock {
  float deviations; ///< Of the spot.
  float pixels;     ///< Or this share of the footprint, if that is narrower than a pixel.
};

struct Specimen {
  physics::Solids solids;
  physics::Profile profile; ///< It lacks its sums, which are in the scene from `first_sum` on.
  int first_sum;
  Matrix<float> beam_axes; ///< The rows u, v and t, in the laboratory frame.
  Slice attenuations;      ///< At equal steps of k.
  float k_low, steps_per_k;
  physics::InEach mean_per_um;
  float fading_A2_per_MGy, dose_bound_MGy;
  bool has_footprint;
  Vector<float> middle_um, deviations_um; ///< Of the footprint's source, in the laboratory frame.
  Slice poses;
};

/// The sample during one or more steps of the scan.
struct LitPose {
  int specimen;
  physics::Pose pose;
  physics::Cells cells;
  WidestBlock widest;
  int first_cell; ///< Among those of all poses.
  Slice stretches;
  int first_own; ///< The stretches from this one on are the first half of its own exposure.
  float per_volume_um3;
  float volume_share; ///< The lit volume over the crystal's.
  float factor;       ///< On the lattice's scale, before any absorption and fading.
};

} // namespace exabragg::scene
