// An independent integral, by which the tests and the benchmark check the continuous method. It
// follows photons one by one, with exact rotations and no linearisation, and on purpose shares no
// physics with the kernel.
#pragma once

#include "simtbx/model/shot.hpp"

namespace exabragg::detail {

/// The image of one reflection whose amplitude is 1, from `count` quasi-random photons.
///
/// It knows only the first panel, and the first lattice with its `mosaic`. The beam must run along
/// -z, and be polarized along x. It leaves out the B factor, the air and the beamstop.
std::vector<double> trace_photons(const Detector& detector, const Shot& shot, Miller index,
                                  int count);

} // namespace exabragg::detail
