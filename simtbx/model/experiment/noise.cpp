#include "simtbx/model/experiment/noise.hpp"

#include "simtbx/model/experiment/forms.hpp"
#include "simtbx/model/experiment/warnings.hpp"

namespace exabragg::experiment {
namespace {

/// It is odd, and keeps the sums of small seeds far apart.
constexpr std::uint64_t seed_stride = 0x9E3779B97F4A7C15;

std::optional<PointSpread> point_spread_of(const NoiseParameters& p) {
  const Given width{"point_spread_fwhm_px", p.point_spread_fwhm_px};
  if (!p.point_spread) {
    refuse_unused("noise", R"(without point_spread: add "gauss" or "fiber")",
                  {width, {"point_spread_radius_px", p.point_spread_radius_px}});
    return std::nullopt;
  }
  the_one_given("noise", {width});
  return PointSpread{*p.point_spread, p.point_spread_fwhm_px.value_or(0), p.point_spread_radius_px};
}

template <class T> void default_to(std::optional<T>& key, T value) { key = key.value_or(value); }

/// The flicker and the jitter are MLFSOM's defaults, and the dead time is a Pilatus 2M's. Holton et
/// al. (FEBS J. 281, 4046, 2014) find the calibration to be the largest error, at about 3 %.
void take_beamline(NoiseParameters& p) {
  default_to(p.exposure_s, 0.1);
  default_to(p.beam_flicker, 1e-3);
  default_to(p.shutter_jitter_s, std::min(0.577e-3, p.exposure_s.value_or(0) / 100));
  default_to(p.dead_time_s, 124e-9);
  default_to(p.correlated_calibration, 0.035);
  default_to(p.hot_pixel_fraction, 1e-5);
}

void check_times(const NoiseParameters& p) {
  const std::initializer_list<std::pair<std::string_view, std::optional<double>>> timed{
      {"beam_flicker", p.beam_flicker},
      {"shutter_jitter_s", p.shutter_jitter_s},
      {"dead_time_s", p.dead_time_s},
      {"hot_pixel_fraction", p.hot_pixel_fraction}};
  if (std::ranges::none_of(timed, [](const auto& key) { return key.second.has_value(); })) {
    refuse_unused("noise", R"(without an error that depends on time: add errors = "beamline")",
                  {{"exposure_s", p.exposure_s}});
  }
  for (const auto& [name, value] : timed) {
    if (value > 0 && !p.exposure_s) {
      detail::refuse("noise.", name, " = ", value.value_or(0),
                     " needs the time of one frame: give noise.exposure_s");
    }
  }
  const double exposure_s = p.exposure_s.value_or(1);
  const auto require_below = [&](std::string_view name, std::optional<double> value, double most) {
    if (value > most) {
      detail::refuse("noise.", name, " = ", value.value_or(0),
                     " is too much for noise.exposure_s = ", exposure_s, ": give ", shown(most),
                     " or less");
    }
  };
  // Beyond these, the beam's brightness or a frame's length would too often be negative.
  require_below("beam_flicker", p.beam_flicker, 0.25 * std::sqrt(exposure_s / flicker_slices));
  require_below("shutter_jitter_s", p.shutter_jitter_s, exposure_s / 20);
  require_below("dead_time_s", p.dead_time_s, exposure_s);
}

NoiseParameters completed(NoiseParameters p) {
  if (p.errors) {
    take_beamline(p);
    p.errors.reset();
  }
  check_times(p);
  if (p.dead_time_s > 0) {
    default_to(p.paralysable, true);
    default_to(p.rate_correction, true);
  } else {
    refuse_unused("noise", "without dead_time_s: add it",
                  {{"paralysable", p.paralysable}, {"rate_correction", p.rate_correction}});
  }
  if (p.correlated_calibration > 0) {
    default_to(p.correlated_calibration_px, 10.0);
  } else {
    refuse_unused("noise", "without correlated_calibration: add it",
                  {{"correlated_calibration_px", p.correlated_calibration_px}});
  }
  if (p.hot_pixel_fraction > 0) {
    default_to(p.hot_pixel_photons_per_s, 1e4);
  } else {
    refuse_unused("noise", "without hot_pixel_fraction: add it",
                  {{"hot_pixel_photons_per_s", p.hot_pixel_photons_per_s}});
  }
  if (p.calibration == 0 && !p.correlated_calibration && !p.hot_pixel_fraction) {
    refuse_unused("noise", "without calibration: add it",
                  {{"calibration_seed", p.calibration_seed}});
  }
  return p;
}

} // namespace

Noise::Noise(const NoiseParameters& parameters, Quietly /*tag*/)
    : picked_offset(!parameters.offset), parameters_(parameters) {
  require_ranges(parameters_);
  in_full_ = completed(parameters_);
  const NoiseParameters& p = in_full_;
  const double exposure_s = p.exposure_s.value_or(1);
  resolved_ = {.seed = p.seed,
               .dead_time = {static_cast<float>(p.dead_time_s.value_or(0) / exposure_s),
                             p.paralysable.value_or(true), p.rate_correction.value_or(true)},
               .flaws = {p.calibration_seed.value_or(0), p.correlated_calibration_px.value_or(0),
                         p.hot_pixel_fraction.value_or(0)},
               .correlated_calibration = static_cast<float>(p.correlated_calibration.value_or(0)),
               .hot_photons =
                   static_cast<float>(p.hot_pixel_photons_per_s.value_or(0) * exposure_s),
               .flicker = p.flicker,
               .calibration = p.calibration,
               .calibration_seed = p.calibration_seed.value_or(0),
               .point_spread = point_spread_of(p),
               .gain = p.gain,
               .offset = p.offset,
               .read_noise = p.read_noise,
               .saturation = p.saturation};
  validate(resolved_);
  parameters_.offset = in_full_.offset = resolved_.pedestal();
}

Noise::Noise(const NoiseParameters& parameters) : Noise(parameters, Quietly{}) {
  if (const NoiseParameters& p = in_full_; clips_dark_pixels()) {
    warn(detail::worded("noise.read_noise = ", p.read_noise, " takes dark pixels below 0, where ",
                        "they read 0: to keep their mean, leave the offset out, or give ",
                        shown(3 * p.read_noise), " or more"));
  }
}

bool Noise::clips_dark_pixels() const { return resolved_.pedestal() < 3 * resolved_.read_noise; }

Noise Noise::with(const NoiseParameters& changed) const {
  const Noise noise(changed, Quietly{});
  if (noise.clips_dark_pixels() && !clips_dark_pixels()) {
    warn("in some shots the read noise takes dark pixels below 0, where they read 0: to keep their "
         "mean, leave the offset out, or give three times the greatest read_noise or more");
  }
  return noise;
}

Noise Noise::in_series(std::int64_t seed) const {
  const std::uint64_t sum =
      static_cast<std::uint64_t>(resolved_.seed) + static_cast<std::uint64_t>(seed) * seed_stride;
  Noise noise = *this;
  noise.parameters_.seed = noise.in_full_.seed = noise.resolved_.seed =
      static_cast<std::int64_t>(sum << 1 >> 1);
  return noise;
}

} // namespace exabragg::experiment
