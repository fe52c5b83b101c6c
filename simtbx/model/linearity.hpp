// Where the continuous method may miss its bound.
//
// It takes the Ewald sphere as flat across each Gaussian that it divides a spot into, and corrects
// only the mean of that. The limits come from random spots, against photons traced one by one.
#pragma once

#include "simtbx/model/shot.hpp"

#include <string>

namespace exabragg {

/// Describes the first cause, if there is one. `amplitudes` may be null.
std::optional<std::string> beyond_the_bound(const Shot& shot, const Detector& detector,
                                            const StructureFactors* amplitudes);

} // namespace exabragg
