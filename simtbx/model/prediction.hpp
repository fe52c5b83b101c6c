// Where a shot's spots fall, and how much of each reflection it records. Both serve either method,
// and neither consults amplitudes.
#pragma once

#include "simtbx/model/shot.hpp"

#include <span>
#include <vector>

namespace exabragg {

/// Which way a reflection crosses the Ewald sphere as the scan's angle rises. It is `either` in a
/// still, and where the reflection turns round within the sphere's reach.
enum class Passage : std::int32_t { entering = 1, leaving = 2, either = 3 }; // NOLINT(*-enum-size)

/// The pixels of one panel that a reflection may light.
struct PredictedSpot {
  int lattice;
  Miller index;
  Passage passage;
  PixelBox box;
};

/// The spots in the order of lattice, index, passage and panel; (0, 0, 0) is among them. Boxes may
/// overlap, and none is empty. They hold all but about 1e-4 of the photons of Gaussian spots and
/// all those of a tophat, and leave out the tails of the other shapes. A scan is taken as
/// continuous, and a spectrum as filling its range. Throws InputError.
std::vector<PredictedSpot> predict_spots(const Shot& shot, const Detector& detector);

/// The partiality of each spot's reflection, on whichever panels it falls.
///
/// In a frame of a scan, it is the share of the reflection's passage through the Ewald sphere that
/// takes place in that frame, so the frames add up to 1. In a still, it is the reflection's photons
/// over those that it would have if every domain and source met the Bragg condition exactly.
/// Round and square spots are taken as Gaussian ones of the same domain size. Throws InputError.
std::vector<double> partialities(const Shot& shot, std::span<const PredictedSpot> spots);

} // namespace exabragg
