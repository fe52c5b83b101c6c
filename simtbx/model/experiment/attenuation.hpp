// Absorption by sensors and by air. The total cross-sections are xraylib's, to within 1e-5.
#pragma once

#include "simtbx/model/experiment/material.hpp"

namespace exabragg::experiment {

/// The formula of a sensor's material, however it is spelt: "Si", "CdTe" or "GaAs".
std::optional<std::string_view> known_material(std::string_view name);
/// The same, or else throws InputError.
std::string_view material_named(std::string_view name);

/// 1/μ. Throws InputError for an energy without data.
double attenuation_length_mm(std::string_view material, double energy_eV);
/// μ of dry air, with NIST's composition. Throws likewise.
double air_attenuation_per_mm(double energy_eV);

} // namespace exabragg::experiment
