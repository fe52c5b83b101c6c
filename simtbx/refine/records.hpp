// What a refinement of stills hands to the device, and what it gets back.
#pragma once

#include "simtbx/model/detector.hpp"

namespace exabragg::refine {

/// A box has at most so many pixels.
inline constexpr int most_box_pixels = 1024;

/// The box of one reflection of one lattice. Boxes may overlap.
struct Spot {
  Miller index;
  PixelBox box;
  std::int32_t lattice;
  std::int32_t image; ///< Spots of one image add where their boxes overlap.
  /// The detector's distortion moves the spot by this, along fast and slow.
  std::array<float, 2> offset_px;
};

/// Everything that the spots of one lattice depend on. Each double is a variable.
struct Variables {
  Mat3 reciprocal_cell; ///< Its columns are a*, b* and c*.
  Vec3 log_domain_size_A, log_mosaic_spread_deg;
  /// A spot has scale F² exp(-B / 2d²) photons for each unit of its patches' mass.
  double log_scale, b_factor_A2;
  double log_energy_factor;
  double log_bandwidth; ///< A Gaussian of this relative FWHM blurs the spectrum.
  std::array<double, 2> log_divergence_mrad;
  Vec3 log_illuminated_fwhm_um;
  Vec3 shift_mm; ///< This moves every panel.
  /// This has slopes but no value. It turns the panels about the sample, before they are shifted.
  Vec3 turn;
};
inline constexpr int variable_count = sizeof(Variables) / sizeof(double);

/// A spot that takes part in an evaluation.
struct Trial {
  std::int32_t spot;
  float intensity; ///< This is F², and is above 0.
  /// The spot's photons are its model's times a factor, whose mean is 1 and deviation this.
  float deviation;
  float weight; ///< This is a factor on the loss of the box's pixels.
};

/// Trials of one lattice whose sums are added up.
struct Block {
  std::int32_t first, count;
  std::int32_t lattice; ///< This is its place among the lattices of the evaluation.
};

/// The loss of a block, once each box's plane and factor have been solved for.
struct Sums {
  double loss;
  std::array<double, variable_count> gradient;
  /// This is Fisher's information, with each spot taken as one Gaussian.
  std::array<std::array<double, variable_count>, variable_count> curvature;
};

/// What the pixels say of one spot. If the model puts none of it in the box, only `background`,
/// `excess` and `excess_deviation` are set.
struct MeasuredSpot {
  float photons, variance; ///< They are of the whole spot, by profile fitting without the prior.
  float unit_photons;      ///< This is the model's for F² = 1 and a factor of 1.
  float share;             ///< So much of the spot lies on the box's valid pixels.
  float fast, slow;        ///< This is the centroid of that share.
  /// The spot's photons over those that it would have at the peak of its rocking curve.
  float partiality;
  float lorentz_polarization; ///< The photons at that peak times this are proportional to F².
  float efficiency; ///< This share of the photons crosses the air, and the sensor absorbs it.
  float background; ///< This is the plane's value in the middle of the box.
  /// The χ² of the pixels, less its mean for a right model, and its deviation for such a model.
  float excess, excess_deviation;
  /// The photons above the background in the valid pixels that the spot reaches, by summation.
  float sum, sum_variance;
  float summed_share; ///< The model has so much of the spot in those pixels.
};

} // namespace exabragg::refine
