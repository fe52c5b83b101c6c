#include "simtbx/physics/amorphous.hpp"

#include <algorithm>

namespace exabragg::physics {
namespace {

using Cubic = std::array<double, 4>;

/// By Newton's divided differences, expanded about `knot`.
Cubic interpolant(const Background& curve, std::size_t knot) {
  const std::vector<double>& stol = curve.stol_per_A;
  const std::size_t first = knot == 0 ? 0 : knot - 1;
  const std::size_t count = std::min(knot + 3, stol.size()) - first;
  Cubic differences{};
  std::copy_n(&curve.amplitudes[first], count, differences.begin());
  for (std::size_t order = 1; order < count; ++order) {
    for (std::size_t i = count - 1; i >= order; --i) {
      differences[i] =
          (differences[i] - differences[i - 1]) / (stol[first + i] - stol[first + i - order]);
    }
  }
  Cubic c{};
  for (std::size_t i = count; i-- > 0;) {
    const double node = stol[first + i] - stol[knot];
    c = {differences[i] - node * c[0], c[0] - node * c[1], c[1] - node * c[2], c[2] - node * c[3]};
  }
  return c;
}

struct Derivatives {
  double first, second;
};

Derivatives of_square(const Cubic& c, double t) {
  const double value = polynomial(t, c[0], c[1], c[2], c[3]);
  const double slope = polynomial(t, c[1], 2 * c[2], 3 * c[3]);
  return {2 * value * slope, 2 * (square(slope) + value * polynomial(t, 2 * c[2], 6 * c[3]))};
}

/// (F²)'' is a quartic, which exceeds its greatest value at these five Chebyshev points by a factor
/// of at most 1.8, their Lebesgue constant.
double curvature_bound(const Cubic& c, double width) {
  double greatest = 0;
  for (const double point : {0.0, 0.1464466, 0.5, 0.8535534, 1.0}) {
    greatest = std::max(greatest, std::abs(of_square(c, point * width).second));
  }
  return 1.8 * greatest;
}

} // namespace

std::vector<CurvePiece> curve_pieces(const Background& background) {
  const std::vector<double>& stol = background.stol_per_A;
  std::vector<CurvePiece> pieces{{0, {background.amplitudes.front()}, 0, 0}};
  for (std::size_t knot = 0; knot < stol.size(); ++knot) {
    const bool last = knot + 1 == stol.size();
    const Cubic cubic = last ? Cubic{background.amplitudes.back()} : interpolant(background, knot);
    const CurvePiece& before = pieces.back();
    const double kink = std::abs(of_square(cubic, 0).first -
                                 of_square(before.coefficients, stol[knot] - before.start).first);
    pieces.push_back({stol[knot], cubic, before.bending(stol[knot]) + kink,
                      last ? 0 : curvature_bound(cubic, stol[knot + 1] - stol[knot])});
  }
  return pieces;
}

} // namespace exabragg::physics
