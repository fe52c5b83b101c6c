// Settles what a shot leaves open: its method, its numbers of samples and the key of its noise.
//
// A spot is about a Gaussian of width σ in reciprocal space. Samples 2σ apart miss its sum by up to
// 1.4 % along each axis, and samples 0.6σ apart miss single pixels by about 2 %. The smoothing that
// a bandwidth or a mosaic adds is not counted, so the estimates err on the fine side.
#pragma once

#include "simtbx/model/shot.hpp"

namespace exabragg {

/// The distances between samples, in σ: the most that will do, and the one that is aimed for.
inline constexpr double coarsest_step = 2;
inline constexpr double picked_step = 0.6;

/// How far one lattice's spots move, in their own σ. All are 0 if it has no spots.
struct Sharpness {
  double pixel = 0;  ///< Across the pixel that subtends the largest angle.
  double turn = 0;   ///< For a radian of the crystal's rotation, at the outermost spot.
  double ray = 0;    ///< For a radian of a ray's direction.
  double source = 0; ///< For a millimetre of the place where a photon scatters.
};

/// One for each lattice. The shot need not be settled, and `amplitudes` may be null.
std::vector<Sharpness> sharpness_of(const Shot& shot, const Detector& detector,
                                    const StructureFactors* amplitudes);

/// The angle between samples that brings the sharpest ring of the backgrounds within 1 %. It is
/// infinite if they have none.
double background_step(const Shot& shot);

/// Whether settled() would leave it as it is.
bool is_settled(const Shot& shot);

/// The shot with a method, a number if it has noise, and each count that its method needs. Throws
/// InputError if the shot is wrong, or needs more samples than are ever picked unasked.
Shot settled(Shot shot, const Detector& detector, const StructureFactors* amplitudes);

} // namespace exabragg
