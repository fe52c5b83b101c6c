// Some shots are rendered as a sum of simpler ones: a wide beam by its bands of energy, a sampled
// scan by the brightness of its steps, and integrated spots apart from their halos.
#pragma once

#include "simtbx/model/shot.hpp"

namespace exabragg::detail {

/// The shot must be settled.
bool has_parts(const Shot& shot);

/// Shots without parts, whose photons add up to those of a valid and settled one. Those that have
/// spots keep all its lattices, in their order. `amplitudes` is null if there are none.
std::vector<Shot> parts_of(const Shot& shot, const Detector& detector,
                           const StructureFactors* amplitudes);

} // namespace exabragg::detail
