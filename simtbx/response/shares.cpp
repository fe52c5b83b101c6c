#include "simtbx/response/shares.hpp"

#include <numbers>

namespace exabragg::response {
namespace {

/// The integral from the source to the corner (x, y).
double integral(const PointSpread& spread, double x, double y) {
  if (spread.shape == PointSpread::Shape::gauss) {
    const double c = 2 * std::sqrt(std::numbers::ln2) / spread.fwhm_px;
    return std::erf(c * x) * std::erf(c * y) / 4;
  }
  const double c = spread.fwhm_px / (2 * std::sqrt(std::cbrt(4.0) - 1));
  return std::atan(x * y / (c * std::hypot(c, x, y))) / (2 * pi);
}

double share(const PointSpread& spread, int x, int y) {
  const double share = integral(spread, x + 0.5, y + 0.5) - integral(spread, x - 0.5, y + 0.5) -
                       integral(spread, x + 0.5, y - 0.5) + integral(spread, x - 0.5, y - 0.5);
  return share < 1e-15 ? 0 : share; // Any less is the rounding of those four.
}

} // namespace

std::vector<float> quadrant_of(const PointSpread& spread) {
  const int radius = spread.radius();
  const double total = 4 * integral(spread, radius + 0.5, radius + 0.5);
  std::vector<float> quadrant;
  for (int rise = 0; rise <= radius; ++rise) {
    for (int distance = 0; distance <= radius; ++distance) {
      quadrant.push_back(static_cast<float>(share(spread, distance, rise) / total));
    }
  }
  return quadrant;
}

std::vector<Shares> shares_of(const PointSpread& spread) {
  const int radius = spread.radius();
  const std::vector<float> quadrant = quadrant_of(spread);
  std::vector<Shares> table;
  for (int source = -radius; source < patch_height + radius; ++source) {
    for (int distance = 0; distance <= radius; ++distance) {
      Shares& shares = table.emplace_back();
      for (int row = 0; row < patch_height; ++row) {
        const int rise = std::abs(row - source);
        const float whole = rise <= radius ? quadrant[rise * (radius + 1) + distance] : 0;
        shares.to_row[row] = distance == 0 ? whole / 2 : whole;
      }
    }
  }
  return table;
}

} // namespace exabragg::response
