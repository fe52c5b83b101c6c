// The samples that diffuse halos take beside integrated spots. A halo is 1/(2πγ) wide in reciprocal
// space, however sharp its spot is. So each distribution of the continuous method is left out if it
// moves the outermost halo by a small part of that, and otherwise gets samples in proportion.
#pragma once

#include "simtbx/model/shot.hpp"

namespace exabragg::detail {

/// How many samples one lattice's halos take. A pixel's terms are the product of them all.
struct HaloCounts {
  std::int64_t oversample, layers, orientations, rays, channels;
};

/// The shot is one of the continuous method, and `crystal` one of its lattices that has halos. Both
/// functions throw InputError if the halos are too sharp.
HaloCounts halo_counts(const Shot& shot, const Crystal& crystal, const Detector& detector,
                       const StructureFactors& amplitudes);

/// Discrete shots of halos alone, which add up to those of all the shot's lattices.
std::vector<Shot> sampled_halos(const Shot& shot, const Detector& detector,
                                const StructureFactors& amplitudes);

} // namespace exabragg::detail
