// Sums over independent atoms, at knots that are close enough for any of their curves. They are
// quick enough to be made anew for each shot.
#pragma once

#include "simtbx/model/experiment/formula.hpp"

#include <vector>

namespace exabragg::experiment {

/// sin θ / λ, from 0 to `most_stol_per_A`.
const std::vector<double>& atomic_knots();
/// Σ f², in electrons².
std::vector<double> squared_form_factors(const Atoms& atoms);
/// Σ S
std::vector<double> scattering_functions(const Atoms& atoms);

} // namespace exabragg::experiment
