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

} // namespace

Noise::Noise(const NoiseParameters& parameters)
    : picked_offset(!parameters.offset), parameters_(parameters) {
  NoiseParameters& p = parameters_;
  require_ranges(p);
  if (p.calibration == 0) {
    refuse_unused("noise", "without calibration: add it",
                  {{"calibration_seed", p.calibration_seed}});
  }
  resolved_ = {.seed = p.seed,
               .flicker = p.flicker,
               .calibration = p.calibration,
               .calibration_seed = p.calibration_seed.value_or(0),
               .point_spread = point_spread_of(p),
               .gain = p.gain,
               .offset = p.offset,
               .read_noise = p.read_noise,
               .saturation = p.saturation};
  validate(resolved_);
  p.offset = resolved_.pedestal();
  if (resolved_.pedestal() < 3 * p.read_noise) {
    warn(detail::worded("noise.read_noise = ", p.read_noise, " takes dark pixels below 0, where ",
                        "they read 0: to keep their mean, leave the offset out, or give ",
                        shown(3 * p.read_noise), " or more"));
  }
}

Noise Noise::in_series(std::int64_t seed) const {
  const std::uint64_t sum =
      static_cast<std::uint64_t>(resolved_.seed) + static_cast<std::uint64_t>(seed) * seed_stride;
  Noise noise = *this;
  noise.parameters_.seed = noise.resolved_.seed = static_cast<std::int64_t>(sum << 1 >> 1);
  return noise;
}

} // namespace exabragg::experiment
