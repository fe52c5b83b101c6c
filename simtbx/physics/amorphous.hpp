// The form factor of amorphous matter, as polynomial pieces in sin θ / λ.
#pragma once

#include "simtbx/model/background.hpp"
#include "simtbx/physics/functions.hpp"

#include <array>

namespace exabragg::physics {

/// The form factor from `start` to the next piece's start.
struct CurvePiece {
  double start;
  std::array<double, 4> coefficients; ///< Of the powers of stol - start.
  double bending_before;              ///< The total variation of (F²)' up to and at `start`.
  double curvature;                   ///< A bound on |(F²)''| within the piece.

  /// F², in electrons².
  [[nodiscard]] EXABRAGG_INLINE double intensity(double stol) const {
    return square(polynomial(stol - start, coefficients[0], coefficients[1], coefficients[2],
                             coefficients[3]));
  }
  /// Between two points, a straight line misses F² by at most a quarter of their distance times
  /// the rise of this.
  [[nodiscard]] EXABRAGG_INLINE double bending(double stol) const {
    return std::fma(curvature, stol - start, bending_before);
  }
};

/// Pieces that cover stol from 0 up. Between two knots, F is the polynomial through them
/// and the knot on either side, where there is one. Beyond an end it keeps that end's value.
std::vector<CurvePiece> curve_pieces(const Background& background);

} // namespace exabragg::physics
