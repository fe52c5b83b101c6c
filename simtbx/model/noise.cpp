#include "simtbx/model/noise.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/limits.hpp"

#include <algorithm>

namespace exabragg {

using namespace detail;

int PointSpread::radius() const {
  // Beyond these lie 1e-7 of a Gaussian and 6 % of the fiber's long tail.
  const double widths = shape == Shape::gauss ? 2.3 : 10;
  const auto suited = static_cast<std::int64_t>(std::ceil(widths * fwhm_px));
  return static_cast<int>(
      radius_px.value_or(std::min<std::int64_t>(suited, limits::spread_radius)));
}

double Noise::pedestal() const { return offset.value_or(std::ceil(normal_reach * read_noise)); }

void validate(const Noise& noise) {
  constexpr double most_counts = std::numeric_limits<std::int32_t>::max();
  require_within("spot_threshold", noise.threshold.value_or(1), 1e-30, 1e30);
  require_within("noise.dead_time_s over noise.exposure_s", noise.dead_time.share, 0, 1);
  require_within("noise.correlated_calibration", noise.correlated_calibration, 0, 1);
  if (noise.flaws.smooth_px != 0 || noise.correlated_calibration > 0) {
    require_within("noise.correlated_calibration_px", noise.flaws.smooth_px, 1, limits::panel_side);
  }
  require_within("noise.hot_pixel_fraction", noise.flaws.hot_fraction, 0, 1);
  require_within("a hot pixel's photons", noise.hot_photons, 0, 1e30);
  require_within("noise.flicker", noise.flicker, 0, 1);
  require_within("noise.calibration", noise.calibration, 0, 1);
  if (const auto& spread = noise.point_spread) {
    require_within("noise.point_spread_fwhm_px", spread->fwhm_px, 1e-3, 100);
    require_within("noise.point_spread_radius_px",
                   static_cast<double>(spread->radius_px.value_or(1)), 1, limits::spread_radius);
  }
  require_within("noise.gain", noise.gain, 1e-6, 1e9);
  require_within("noise.read_noise", noise.read_noise, 0, 1e9);
  require_within("noise.offset", noise.pedestal(), 0, most_counts);
  require_within("noise.saturation", static_cast<double>(noise.saturation), 1, most_counts);
  if (noise.pedestal() >= static_cast<double>(noise.saturation)) {
    refuse("noise.offset = ", noise.pedestal(),
           " saturates every pixel: give less than saturation = ", noise.saturation);
  }
}

void validate_shot_number(std::int64_t number) {
  if (number < 0 || number >= limits::shots) {
    refuse("shot = ", number, ": give a number from 0 to ", limits::shots - 1);
  }
}

void validate_photons(std::span<const double> photons, std::size_t count) {
  if (photons.size() != count) {
    refuse("photons has ", photons.size(), " values: give one for each of the ", count, " pixels");
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (!std::isfinite(photons[i]) || photons[i] < 0) {
      refuse("photons[", i, "] = ", photons[i], ": give a finite value of 0 or more");
    }
  }
}

} // namespace exabragg
