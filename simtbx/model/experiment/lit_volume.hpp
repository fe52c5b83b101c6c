// The shape of the crystal that a beam lights, where only its volume is known.
#pragma once

#include "simtbx/model/experiment/beam.hpp"

namespace exabragg::experiment {

/// Standard deviations of the place where a photon scatters.
struct LitVolume {
  double across_um; ///< The greater of the two across the beam.
  double along_um;
  Vec3 fwhm_um; ///< The same as full widths at half maximum, along laboratory x, y and z.
};

/// Whether a crystal could be long enough to have so much of it in the beam.
bool fits_the_beam(double volume_um3, const Beam& beam);

/// Takes the crystal as a cube that faces the beam, of which the beam may cut out a part. A volume
/// that cannot be that part is taken for the whole cube's. Throws InputError.
LitVolume lit_volume_of(double volume_um3, const Beam& beam);

/// A bound on the deviations from the origin, for a crystal that has a size. It has no widths.
LitVolume lit_volume_of(double longest_um, Vec3 offset_um, const Beam& beam);

} // namespace exabragg::experiment
