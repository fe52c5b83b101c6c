// What the shutter and the beam do during one frame. It depends only on the noise's seed and the
// frame's number.
#pragma once

#include "simtbx/model/experiment/shot.hpp"

namespace exabragg::experiment {

struct TrueExposure {
  double nominal_s;
  std::array<double, 2> delays_s; ///< Of the shutter's opening and closing.
  Flicker flicker;                ///< Over the time that it is open.

  [[nodiscard]] double duration_s() const { return nominal_s + delays_s[1] - delays_s[0]; }
  /// Gives a nominal shot its true angles and photons.
  void apply_to(exabragg::Shot& shot) const;
};

/// The shot's number or, without one, a digest of its beam, crystals and scan.
std::int64_t exposure_number(const Shot& shot);

/// There is none unless the shot's noise has flicker of the beam or jitter of the shutter.
std::optional<TrueExposure> true_exposure(const Shot& shot);

} // namespace exabragg::experiment
