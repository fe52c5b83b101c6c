// A fit renders a shot in one pass, however wide its beam.
#pragma once

#include "simtbx/model/shot.hpp"

namespace exabragg::fit {

/// Replaces a shot's energy bands by one absorption, which is the mean of the counted photons'.
/// Each source is weighted so that it gives its own counts along the detector's mean ray.
void join_bands(Shot& shot, const Detector& detector);

} // namespace exabragg::fit
