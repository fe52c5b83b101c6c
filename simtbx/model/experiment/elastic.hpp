// The elastic scattering of a material, on the absolute scale.
#pragma once

#include "simtbx/model/background.hpp"
#include "simtbx/model/experiment/material.hpp"

namespace exabragg::experiment {

inline constexpr double usual_ring_width_per_A = 0.002;

/// The background of a cubic metre. Water, ice, air, nitrogen and Kapton have curves of their own,
/// in a mixture too. All else scatters as independent atoms, and then a molecule is a mean atom.
Background cubic_metre_of(const Material& material, double ring_width_per_A);

} // namespace exabragg::experiment
