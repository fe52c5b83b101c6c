// What a refinement of stills hands to the device, and what it gets back.
#pragma once

#include "simtbx/fit/variables.hpp"

namespace exabragg::refine {

using fit::variable_count;
using fit::Variables;

/// A box has at most so many pixels.
inline constexpr int most_box_pixels = 1024;

/// A spot has so many wings, which wings.hpp describes. A weight is relative to the spot's core.
inline constexpr int wing_count = 4;
using WingWeights = std::array<double, wing_count>;
/// The derivatives of a loss are by the variables, and then by the wings' weights.
inline constexpr int derivative_count = variable_count + wing_count;

/// The box of one reflection of one lattice. Boxes may overlap.
struct Spot {
  Miller index;
  PixelBox box;
  std::int32_t lattice;
  std::int32_t image; ///< Spots of one image add where their boxes overlap.
  /// The detector's distortion moves the spot by this, along fast and slow.
  std::array<float, 2> offset_px;
};

/// A spot that takes part in an evaluation.
struct Trial {
  std::int32_t spot;
  float intensity; ///< F², which is above 0.
  /// The spot's photons are its model's times a factor, whose mean is 1 and deviation this.
  float deviation;
  float weight; ///< A factor on the loss of the box's pixels.
};

/// Trials of one lattice whose sums are added up.
struct Block {
  std::int32_t first, count;
  std::int32_t lattice; ///< Its place among the lattices of the evaluation.
};

/// The loss of a block, once each box's plane and factor have been solved for.
struct Sums {
  double loss;
  std::array<double, derivative_count> gradient;
  /// Fisher's information, with each spot taken as one Gaussian.
  std::array<std::array<double, derivative_count>, derivative_count> curvature;
};

/// What the pixels say of one spot. If the model puts none of it in the box, only `background`,
/// `excess` and `excess_deviation` are set.
struct MeasuredSpot {
  float photons, variance; ///< Of the whole spot, by profile fitting without the prior.
  float unit_photons;      ///< The model's for F² = 1 and a factor of 1.
  float share;             ///< So much of the spot lies on the box's valid pixels.
  float fast, slow;        ///< The centroid of that share.
  /// The spot's photons over those that it would have at the peak of its rocking curve.
  float partiality;
  float lorentz_polarization; ///< The photons at that peak times this are proportional to F².
  float efficiency; ///< This share of the photons crosses the air, and the sensor absorbs it.
  float background; ///< The plane's value in the middle of the box.
  /// The χ² of the pixels, less its mean for a right model, and its deviation for such a model.
  float excess, excess_deviation;
  /// The photons above the background in the valid pixels that the spot reaches, by summation.
  float sum, sum_variance;
  float summed_share; ///< The model has so much of the spot in those pixels.
};

/// A spot's rocking curve in the model of the pixels. Lengths are in 1/Å.
struct Rocking {
  std::array<float, 2> across; ///< The reflection's g along the two axes of the beam's divergence.
  float g2;
  float k_met, per_k;               ///< At the wavenumber k, ε is `per_k` (`k_met` - k).
  float variance;                   ///< That of ε at one wavenumber, for a normal mosaic.
  float domain_share, mosaic_share; ///< Of that variance.
  float peak;                       ///< The curve's greatest height, in Å.
  float photons_per_height;         ///< For F² = 1.
};

} // namespace exabragg::refine
