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

std::vector<Shares> shares_of(const PointSpread& spread) {
  const int radius = spread.radius();
  const double total = 4 * integral(spread, radius + 0.5, radius + 0.5);
  std::vector<Shares> table;
  for (int source = -radius; source < patch_height + radius; ++source) {
    for (int distance = 0; distance <= radius; ++distance) {
      Shares& shares = table.emplace_back();
      for (int row = 0; row < patch_height; ++row) {
        const int rise = std::abs(row - source);
        const double whole = rise <= radius ? share(spread, distance, rise) / total : 0;
        shares.to_row[row] = static_cast<float>(distance == 0 ? whole / 2 : whole);
      }
    }
  }
  return table;
}

} // namespace exabragg::response
