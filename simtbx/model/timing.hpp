// What depends on when, within a frame, a photon comes.
#pragma once

#include <array>

namespace exabragg {

/// The beam's brightness in each tenth of a frame, as in MLFSOM (Holton et al., FEBS J. 281, 4046,
/// 2014).
inline constexpr int flicker_slices = 10;
using Flicker = std::array<double, flicker_slices>;

/// A pixel misses the photons that come too soon after another.
struct DeadTime {
  float share = 0;         ///< The dead time over the frame's exposure. With 0 none is missed.
  bool paralysable = true; ///< Whether a photon that is missed starts the dead time anew.
  /// Whether the detector reports the steady rate that would have given its count.
  bool corrected = true;

  bool operator==(const DeadTime&) const = default;
};

} // namespace exabragg
