// A number that stands for what a shot renders, and keys its noise if it has no number of its own.
#pragma once

#include "simtbx/model/shot.hpp"

namespace exabragg::detail {

/// It is a valid number for a shot, and depends on all that decides the photons. The mask and the
/// noise's own settings do not count.
std::int64_t fingerprint_of(const Shot& shot, const Detector& detector,
                            const StructureFactors* amplitudes);

} // namespace exabragg::detail
