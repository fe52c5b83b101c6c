// Cuts a wide beam into bands of energy, within which the sensor and the air absorb alike.
#pragma once

#include "simtbx/model/experiment/beam.hpp"
#include "simtbx/model/experiment/detector.hpp"

namespace exabragg::experiment {

/// There are none if the beam's mean energy will do for all its photons.
std::vector<EnergyBand> energy_bands(const Beam& beam, const Detector& detector, bool for_spots,
                                     bool for_backgrounds);

} // namespace exabragg::experiment
