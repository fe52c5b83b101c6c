// Where a shot's spots can fall, by either method. It renders nothing, and consults no amplitudes.
#pragma once

#include "simtbx/model/shot.hpp"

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

} // namespace exabragg
