// What a fit or a refinement may vary of a shot. Each double is a variable, and a gradient has the
// same form. A new one needs a member here, a line in vary(), and its derivative in varied.hpp.
#pragma once

#include "simtbx/model/shot.hpp"

namespace exabragg::fit {

/// The logarithms are of factors on the crystal that the shot was given with.
struct LatticeVariables {
  Mat3 cell; ///< Rows a, b, c. Mosaic rotations and domain axes stay in the laboratory frame.
  Vec3 log_domain_size;   ///< The number of domains stays.
  Vec3 log_mosaic_spread; ///< Listed domains turn further by the mean of the three.
  double log_scale;
  double b_factor_A2;
};

struct Variables {
  LatticeVariables lattice;
  double log_energy_factor;
  /// A Gaussian of this relative FWHM blurs the spectrum. A shot has no such member, so the kernel
  /// that follows it reads it from here.
  double log_bandwidth;
  std::array<double, 2> log_divergence_mrad;
  Vec3 log_illuminated_fwhm_um;
  Vec3 shift_mm; ///< Moves every panel.
  /// Has derivatives but no value. It turns the panels about the sample, before they are shifted.
  Vec3 turn;
};

inline constexpr int lattice_variable_count = sizeof(LatticeVariables) / sizeof(double);
inline constexpr int variable_count = sizeof(Variables) / sizeof(double);

/// Makes `now`, which began as a copy of `start`, what the variables make of `start`. It reuses the
/// memory of `now`, and leaves it to the caller to validate that.
void vary(Crystal& now, const Crystal& start, const LatticeVariables& variables);
/// The same for a shot of one lattice.
void vary(Shot& now, const Shot& start, const Variables& variables);

} // namespace exabragg::fit
