// Finds a shot's Compton scattering and fluorescence from the formulas of its backgrounds.
#pragma once

#include "simtbx/model/experiment/beam.hpp"
#include "simtbx/model/experiment/detector.hpp"

namespace exabragg::experiment {

/// Fills `shot.inelastic`, and the slope of each of its bands, and joins those of its backgrounds
/// that are of one material. Call it once the shot has them all. Throws InputError.
void add_inelastic(exabragg::Shot& shot, const Beam& beam, const Detector& detector);

} // namespace exabragg::experiment
