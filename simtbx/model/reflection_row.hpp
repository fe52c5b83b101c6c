// A row of a shot's table of reflections.
#pragma once

#include "simtbx/model/detector.hpp"

#include <array>
#include <cstdint>

namespace exabragg {

/// One reflection on one panel in one frame. It has the Bragg photons of the pixels as they are
/// rendered, without halos, backgrounds, noise or point spread.
struct ReflectionRow {
  std::int32_t shot; ///< The shot's number, or 0.
  std::int32_t lattice;
  Miller index;
  PixelBox box; ///< The pixels that it lights, and one more on each side within the panel.
  /// The photons' mean place, as fast and slow. The middle of the first pixel is 0.5.
  std::array<double, 2> centroid_px;
  double photons;
  /// In a still, the photons over those at the peak of the rocking curve. In a frame of a scan, the
  /// share of the passage through the Ewald sphere. Several panels share it as they do the photons.
  double partiality;
  /// The photons are those of the whole crystal, were it ideal and where the profile is 1, times
  /// these three. All are 1 for a crystal without a size.
  double volume_factor, absorption_factor, damage_factor;
};

} // namespace exabragg
