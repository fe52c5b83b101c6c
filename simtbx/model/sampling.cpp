#include "simtbx/model/sampling.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/fallback.hpp"
#include "simtbx/model/fingerprint.hpp"
#include "simtbx/model/linearity.hpp"
#include "simtbx/model/method.hpp"
#include "simtbx/model/outlook.hpp"

#include <algorithm>
#include <limits>

namespace exabragg {
namespace {

using detail::outlook_of;

/// The samples for a span of `sigmas`, up to `most`.
std::int64_t picked(std::string_view key, double sigmas, std::int64_t most) {
  if (sigmas / coarsest_step > static_cast<double>(most)) {
    detail::refuse(key, " would have to be ", std::ceil(sigmas / coarsest_step),
                   " for spots so sharp, and no more than ", most,
                   " is picked here: give smaller domains, or a number of your own. Gaussian spots "
                   "need no samples under sampling.method = \"continuous\"");
  }
  return std::clamp<std::int64_t>(std::llround(std::ceil(sigmas / picked_step)), 1, most);
}

} // namespace

void detail::pick_counts(Shot& shot, const Detector& detector, const StructureFactors* amplitudes,
                         Picking picking) {
  Sharpness sharpest;
  for (const Sharpness& each : sharpness_of(shot, detector, amplitudes)) {
    sharpest.pixel = std::max(sharpest.pixel, each.pixel);
    sharpest.turn = std::max(sharpest.turn, each.turn);
  }
  if (!shot.oversample) {
    shot.oversample = picked("sampling.oversample", sharpest.pixel, limits::picked_oversample);
    const double for_rings = outlook_of(shot, detector).pixel_angle / background_step(shot);
    shot.oversample = std::max<std::int64_t>(
        *shot.oversample,
        std::llround(std::ceil(std::min<double>(for_rings, limits::picked_oversample))));
  }
  if (!shot.scan.steps) {
    const double turn = std::abs(shot.scan.width_deg) * pi / 180;
    shot.scan.steps = picked("scan.steps", sharpest.turn * turn, limits::picked_steps);
  }
  const Sensor& sensor = detector.sensor();
  if (!shot.layers) {
    const auto length_mm =
        shot.attenuation_length_mm ? shot.attenuation_length_mm : sensor.attenuation_length_mm;
    shot.layers = sensor.layers.value_or(length_mm ? detector.enough_layers(*length_mm) : 1);
  }
  if (picking == Picking::strict &&
      (shot.oversample == limits::picked_oversample || shot.scan.steps == limits::picked_steps)) {
    refuse("the spots are too sharp for its sub-pixels or scan steps");
  }
}

std::vector<Sharpness> sharpness_of(const Shot& shot, const Detector& detector,
                                    const StructureFactors* amplitudes) {
  std::vector<Sharpness> found(shot.lattices.size());
  if (found.empty() || amplitudes == nullptr) {
    return found;
  }
  const detail::Outlook outlook = outlook_of(shot, detector);
  const double wavenumber = 1 / std::ranges::min(shot.beam.wavelengths_A);
  const double edge = wavenumber * outlook.deflection;
  std::ranges::transform(shot.lattices, found.begin(), [&](const Crystal& crystal) {
    // A tophat's hard edge converges more slowly.
    const double sigma = std::sqrt(gauss_width2) / 2 / crystal.domain_extremes_A()[1] /
                         (crystal.shape == Shape::tophat ? 3 : 1);
    const double ray = wavenumber / sigma;
    return Sharpness{outlook.pixel_angle * ray,
                     std::min(edge, detail::listed_reach(shot, crystal, *amplitudes)) / sigma, ray,
                     ray / outlook.nearest_mm};
  });
  return found;
}

double background_step(const Shot& shot) {
  double width = std::numeric_limits<double>::infinity(); // It is a deviation in sin θ / λ.
  for (const Background& background : shot.backgrounds) {
    const std::vector<double>& stol = background.stol_per_A;
    const std::vector<double>& amplitudes = background.amplitudes;
    const auto slope = [&](std::size_t i) {
      return (amplitudes[i + 1] - amplitudes[i]) / (stol[i + 1] - stol[i]);
    };
    double bend = 0;
    for (std::size_t i = 1; i + 1 < stol.size(); ++i) {
      // Round a peak, the second derivative of F² is 2 F F".
      bend = std::max(bend,
                      4 * amplitudes[i] * (slope(i - 1) - slope(i)) / (stol[i + 1] - stol[i - 1]));
    }
    if (bend > 0 && background.molecules > 0) {
      width = std::min(width, std::ranges::max(amplitudes) / std::sqrt(bend));
    }
  }
  // Samples half a deviation apart miss a peak by 1 %, and 2θ changes by at least 2λ times stol.
  return std::ranges::min(shot.beam.wavelengths_A) * width;
}

bool is_settled(const Shot& shot) {
  const bool counted = shot.oversample && shot.scan.steps && shot.layers;
  return (shot.number || !shot.noise) &&
         (shot.method == Method::continuous || (shot.method == Method::discrete && counted));
}

Shot settled(Shot shot, const Detector& detector, const StructureFactors* amplitudes) {
  if (is_settled(shot)) {
    return shot;
  }
  validate(shot, detector, amplitudes);
  const bool is_open = !shot.method;
  shot.method = detail::method_of(shot, detector.sensor());
  if (shot.method == Method::discrete) {
    detail::pick_counts(shot, detector, amplitudes, detail::Picking::usual);
  } else if (const auto cause =
                 is_open ? beyond_the_bound(shot, detector, amplitudes) : std::nullopt) {
    detail::fall_back(*cause, [&] {
      shot.method = Method::discrete;
      detail::validate_method(shot, detector.sensor());
      detail::pick_counts(shot, detector, amplitudes, detail::Picking::strict);
    });
  }
  if (shot.noise && !shot.number) {
    shot.number = detail::fingerprint_of(shot, detector, amplitudes);
  }
  return shot;
}

} // namespace exabragg
