// Sums of a sample's dose, on the host. Times are in frames from the sweep's start.
#pragma once

#include "simtbx/model/sample.hpp"

namespace exabragg {

/// The mean over the whole crystal.
double mean_dose_MGy(const Sample& sample, double time);

/// About the B factor that damage has added to what the beam lights, in the middle of the frame. It
/// is interpolated between the steps of the sweep, and so is cheap in each frame.
double rough_fading_A2(const Sample& sample);

/// The crystal's dose at the end of the sample's frame.
struct Dose {
  double mean_MGy;
  double weighted_MGy; ///< By the fluence that reaches each point at that moment.
  double greatest_MGy;
  /// Spots of this spacing have half of their intensity left. It is 0 if nothing fades.
  double half_resolution_A;
};

/// It takes about a tenth of a second.
Dose dose_of(const Sample& sample);

} // namespace exabragg
