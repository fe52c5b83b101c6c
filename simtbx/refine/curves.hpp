// Fits the rocking curves of lattices to their spots' photons, once the pixels have given those.
//
// A spot's photons are proportional to the height of its rocking curve at the Ewald sphere. The
// model of the pixels gives a first curve. A lattice's `Corrections` then move it, widen it and
// give it tails, by amounts that vary smoothly over the image.
#pragma once

#include "simtbx/refine/records.hpp"

#include <span>

namespace exabragg::refine {

/// Below, (x, y) is the part of a reflection's g across the beam, at the azimuth φ, and t is g².
/// Both are in the lattice's `unit_per_A`. The domains' size gives the share d of the variance of
/// ε.
struct Corrections {
  double log_scale, b_factor_A2;
  double tails;
  /// ε falls by `width_per_A` times these factors on x, y; t, x² - y², 2xy, xt and yt. The first
  /// two turn the crystal, and the rest are any change of its cell or of the shot's mean energy.
  std::array<double, 7> shift;
  /// ln of the width rises by these factors on d, 1 - d; t, which is the shot's bandwidth and the
  /// spread of cells; d cos 2φ, d sin 2φ, (1 - d) cos 2φ, (1 - d) sin 2φ, cos 4φ, sin 4φ, x and y.
  std::array<double, 11> width;
  std::array<double, 3> skew; ///< The factors on 1, cos φ and sin φ.
};
inline constexpr int correction_count = sizeof(Corrections) / sizeof(double);
using CorrectionVector = std::array<double, correction_count>;
using CorrectionMatrix = std::array<CorrectionVector, correction_count>;

/// One Gaussian of a shot's spectrum, with one normal part of its mosaic.
struct CurvePart {
  double weight, k, k_variance;
  double spread2; ///< A factor on the mosaic's variance.
};

/// One lattice. Its parts and its spots follow each other in their lists.
struct Curve {
  std::int64_t first_part, part_count, first_spot, spot_count;
  double unit_per_A, width_per_A;
  Corrections corrections;
  CorrectionMatrix covariance; ///< That of the corrections.
};

/// What a spot showed, and what is known of its reflection without it.
struct Sighting {
  float photons;
  float noise, noise_per_photon; ///< They give the variance of those photons.
  float intensity;               ///< F². A spot with 0 does not count.
  float relative_variance;       ///< That of the intensity and of the model together.
};

struct PredictedSpot {
  float unit_photons; ///< For F² = 1.
  float partiality;
  float relative_variance; ///< What the covariance of the corrections gives.
};

/// The derivatives of Huber's quasi-likelihood by a lattice's corrections, and Fisher's
/// information.
struct CurveSums {
  CorrectionVector gradient;
  CorrectionMatrix curvature;
};

struct Curves {
  std::span<const Curve> curves;
  std::span<const CurvePart> parts;
  std::span<const Rocking> spots;
};

/// Sets `predicted` for each spot of the curves. Wrong input throws InputError.
void predict(const Curves& curves, std::span<PredictedSpot> predicted);
/// Sets `sums` for each curve. There is a sighting for each spot.
void add_up(const Curves& curves, std::span<const Sighting> sightings, std::span<CurveSums> sums);

} // namespace exabragg::refine
