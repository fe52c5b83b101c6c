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
  const Vec3 deviations =
      std::sqrt(1.0 / 12) * Vec3{std::min(edge, width), std::min(edge, height), edge};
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

} // namespace exabragg::experiment
