#include "simtbx/model/experiment/lit_volume.hpp"

#include "simtbx/model/experiment/forms.hpp"

#include <limits>

namespace exabragg::experiment {
namespace {

constexpr double longest_path_um = 1000;
constexpr double longest_path_in_widths = 20;

std::array<double, 2> size_of(const Beam& beam) {
  return beam.parameters().spot_size_um.value_or(std::numeric_limits<double>::infinity());
}

/// Those of a uniform beam that has about this one's variances.
std::array<double, 2> even_widths_of(const Beam& beam) {
  const BeamParameters& p = beam.parameters();
  std::array<double, 2> widths = size_of(beam);
  for (std::size_t i = 0; i < 2 && p.profile.kind() == BeamProfile::Kind::gaussian; ++i) {
    widths[i] =
        std::min(widths[i] * std::sqrt(12.0) / fwhm_per_sigma, p.aperture_um.value_or(HUGE_VAL)[i]);
  }
  return widths;
}

} // namespace

bool fits_the_beam(double volume_um3, const Beam& beam) {
  const auto [width, height] = size_of(beam);
  return volume_um3 <=
         width * height *
             std::max(longest_path_um, longest_path_in_widths * std::min(width, height));
}

LitVolume lit_volume_of(double volume_um3, const Beam& beam) {
  const auto [width, height] = size_of(beam);
  double edge = std::cbrt(volume_um3);
  if (fits_the_beam(volume_um3, beam)) {
    edge = std::max(
        {edge, std::sqrt(volume_um3 / std::min(width, height)), volume_um3 / width / height});
  }
  const auto [level_um, up_um] = even_widths_of(beam);
  const Vec3 deviations =
      std::sqrt(1.0 / 12) * Vec3{std::min(edge, level_um), std::min(edge, up_um), edge};
  const Vec3 forward = beam.lines().direction(0);
  const auto [level, up] = divergence_axes(forward);
  const Mat3 parts = transpose(diagonal(deviations) * Mat3{level, up, unit(forward)});
  const Triple fwhm_um = fwhm_per_sigma * Vec3{norm(parts.x), norm(parts.y), norm(parts.z)};
  if (fwhm_um.greatest() > limits::illuminated_fwhm_um.high) {
    detail::refuse("crystal.illuminated_volume_um3 = ", shown(volume_um3), " would be ",
                   shown(edge / 1e3, 3), " mm along the beam: give only the part in the beam, or ",
                   "its crystal.illuminated_fwhm_um");
  }
  return {std::max(deviations.x, deviations.y), deviations.z, fwhm_um};
}

LitVolume lit_volume_of(double longest_um, Vec3 offset_um, const Beam& beam) {
  const double along = std::hypot(longest_um / std::sqrt(12.0), norm(offset_um));
  return {std::min(along, std::ranges::max(even_widths_of(beam)) / 2), along, {}};
}

} // namespace exabragg::experiment
