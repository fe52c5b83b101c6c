#include "simtbx/model/linearity.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/outlook.hpp"

#include <algorithm>

namespace exabragg {
namespace {

using detail::worded;

constexpr double least_domain_in_wavelengths = 40;
/// λ times a domain's longest size, over the square of its shortest.
constexpr double most_flatness = 0.04;
/// Deviations in radians, at small angles. They fall as cos θ.
constexpr double most_mosaic = 0.06;
constexpr double most_divergence = 0.007;
/// The deviation of a spot's rays in radians, times the tangent of their incidence.
constexpr double most_perspective = 0.05;
constexpr double grazing_deg = 75;
constexpr double degree = pi / 180;

double longest_wavelength(const Beam& beam) {
  double longest = 0;
  for (std::size_t source = 0; source < beam.wavelengths_A.size(); ++source) {
    longest = beam.weight(source) > 0 ? std::max(longest, beam.wavelengths_A[source]) : longest;
  }
  return longest;
}

/// `sin_theta` is that of the lattice's outermost spot.
std::optional<std::string> cause_in(const Crystal& crystal, const Beam& beam, double wavelength_A,
                                    double sin_theta, double cos_incidence) {
  const auto [shortest, longest] = crystal.domain_extremes_A();
  if (shortest < least_domain_in_wavelengths * wavelength_A) {
    return worded("domains of ", std::round(shortest), " Å are under ", least_domain_in_wavelengths,
                  " λ");
  }
  if (wavelength_A * longest > most_flatness * shortest * shortest) {
    return worded("domains of ", std::round(shortest), " by ", std::round(longest),
                  " Å are too thin");
  }
  const Vec3 spreads_deg = crystal.mosaic.value_or(Mosaic{}).spread_deg;
  const double spread_deg = std::max({spreads_deg.x, spreads_deg.y, spreads_deg.z});
  const double spread = spread_deg * degree;
  const double divergence_mrad = std::ranges::max(beam.divergence_mrad);
  const double divergence = 1e-3 * divergence_mrad / fwhm_per_sigma;
  // Straight backwards, a turn moves a reflection along the sphere and no longer through it. Its
  // curved path then shows, unless the domains' size hides that.
  const double domain_A = std::sqrt(gauss_width2) / 2 * wavelength_A;
  const auto is_too_wide = [&, hidden = domain_A / longest / 8](double width, double most) {
    return width * width > most * std::hypot(width * std::sqrt(1 - sin_theta * sin_theta), hidden);
  };
  const auto too_wide = [&](std::string_view key, double value) {
    return worded(key, " has ", value, ", too wide for spots that reach a 2θ of ",
                  std::round(2 * std::asin(sin_theta) / degree), "°");
  };
  if (is_too_wide(spread, most_mosaic)) {
    return too_wide("crystal.mosaic_spread_deg", spread_deg);
  }
  if (is_too_wide(divergence, most_divergence)) {
    return too_wide("beam.divergence_mrad", divergence_mrad);
  }
  const double fan = std::hypot(domain_A / shortest, divergence, 2 * sin_theta * spread);
  if (cos_incidence < std::cos(grazing_deg * degree) && fan > most_perspective * cos_incidence) {
    return worded("wide spots meet a panel at up to ",
                  std::round(std::acos(cos_incidence) / degree), "° from its normal");
  }
  return std::nullopt;
}

} // namespace

std::optional<std::string> beyond_the_bound(const Shot& shot, const Detector& detector,
                                            const StructureFactors* amplitudes) {
  if (shot.lattices.empty() || amplitudes == nullptr) {
    return std::nullopt;
  }
  const detail::Outlook outlook = detail::outlook_of(shot, detector);
  const double wavelength_A = longest_wavelength(shot.beam);
  for (const Crystal& crystal : shot.lattices) {
    const double reach = detail::listed_reach(shot, crystal, *amplitudes);
    const double sin_theta = std::min({outlook.deflection / 2, wavelength_A * reach / 2, 1.0});
    if (auto cause = cause_in(crystal, shot.beam, wavelength_A, sin_theta, outlook.least_incidence);
        cause && reach > 0) {
      return cause;
    }
  }
  return std::nullopt;
}

} // namespace exabragg
