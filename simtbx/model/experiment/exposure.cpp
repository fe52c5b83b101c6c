#include "simtbx/model/experiment/exposure.hpp"

#include "simtbx/model/digest.hpp"
#include "simtbx/model/experiment/random.hpp"

#include <numeric>

namespace exabragg::experiment {

void TrueExposure::apply_to(exabragg::Shot& shot) const {
  const double mean = std::accumulate(flicker.begin(), flicker.end(), 0.0) / flicker_slices;
  const double stretch = duration_s() / nominal_s;
  shot.beam.fluence_per_m2 *= stretch * mean;
  scale_images(shot.backgrounds, stretch * mean);
  shot.scan.start_deg += shot.scan.width_deg * delays_s[0] / nominal_s;
  shot.scan.width_deg *= stretch;
  if (std::ranges::max(flicker) > std::ranges::min(flicker) && shot.scan.width_deg != 0) {
    for (double& factor : shot.flicker.emplace(flicker)) {
      factor /= mean;
    }
  }
}

std::int64_t exposure_number(const Shot& shot) {
  if (shot.number) {
    return *shot.number;
  }
  const exabragg::Beam& beam = shot.beam.lines();
  const exabragg::Scan scan = shot.scan ? shot.scan->resolved() : exabragg::Scan{};
  detail::Digest digest;
  digest.add(beam.wavelengths_A, beam.weights, beam.directions, beam.fluence_per_m2, scan.axis,
             scan.start_deg, scan.width_deg);
  for (const Crystal& crystal : shot.lattices) {
    digest.add(crystal.bare().cell());
  }
  return static_cast<std::int64_t>(digest.value() % limits::shots);
}

std::optional<TrueExposure> true_exposure(const Shot& shot) {
  if (!shot.noise) {
    return std::nullopt;
  }
  const NoiseParameters& noise = shot.noise->in_full();
  const double jitter_s = noise.shutter_jitter_s.value_or(0);
  const double flicker = noise.beam_flicker.value_or(0);
  if (jitter_s == 0 && flicker == 0) {
    return std::nullopt;
  }
  const std::int64_t number = exposure_number(shot);
  const auto [opening, closing] = Random(noise.seed, "shutter", number).normal_pair();
  TrueExposure made{noise.exposure_s.value_or(0), {jitter_s * opening, jitter_s * closing}, {}};
  Random random(noise.seed, "beam flicker", number);
  const double deviation = flicker / std::sqrt(made.duration_s() / flicker_slices);
  for (double& factor : made.flicker) {
    factor = std::max(1 + deviation * random.normal(), 0.0);
  }
  return made;
}

} // namespace exabragg::experiment
