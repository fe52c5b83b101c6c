// The detector and the reflections as one shot's sample sees them.
#pragma once

#include "simtbx/model/shot.hpp"

#include <limits>

namespace exabragg::detail {

struct Outlook {
  double pixel_angle = 0; ///< The largest that a pixel subtends.
  double nearest_mm = std::numeric_limits<double>::infinity();
  double deflection = 0;      ///< The greatest 2 sin θ on any panel.
  double least_incidence = 1; ///< The cosine of the steepest ray's angle from its panel's normal.
};

Outlook outlook_of(const Shot& shot, const Detector& detector);

/// About 1/d of the outermost reflection that has an amplitude and lies within `d_min_A`.
double listed_reach(const Shot& shot, const Crystal& crystal, const StructureFactors& amplitudes);

} // namespace exabragg::detail
