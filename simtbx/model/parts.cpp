#include "simtbx/model/parts.hpp"

#include "simtbx/model/halo_samples.hpp"
#include "simtbx/model/method.hpp"

#include <algorithm>

namespace exabragg::detail {
namespace {

bool has_uneven_steps(const Shot& shot) {
  return shot.method == Method::discrete && shot.flicker && shot.scan.step_count() > 1 &&
         !shot.lattices.empty();
}

/// The steps that lie within one slice of the flicker stay together.
void add_steps(Shot shot, const Flicker& flicker, std::vector<Shot>& parts) {
  shot.flicker.reset();
  if (!shot.backgrounds.empty()) {
    parts.emplace_back(shot).lattices.clear();
    shot.backgrounds.clear();
  }
  const std::int64_t steps = shot.scan.step_count();
  const auto time_of = [&](std::int64_t step) {
    return static_cast<double>(step) / static_cast<double>(steps);
  };
  for (std::int64_t first = 0, end = 0; first < steps; first = end) {
    const std::int64_t slice = first * flicker_slices / steps;
    end = std::max((slice + 1) * steps / flicker_slices, first + 1);
    double photons = 0;
    for (int i = 0; i < flicker_slices; ++i) {
      photons += flicker[i] * std::max(std::min(time_of(end), (i + 1.0) / flicker_slices) -
                                           std::max(time_of(first), 1.0 * i / flicker_slices),
                                       0.0);
    }
    Shot& part = parts.emplace_back(shot);
    part.beam.fluence_per_m2 *= photons;
    part.scan.start_deg += time_of(first) * shot.scan.width_deg;
    part.scan.width_deg *= time_of(end - first);
    part.scan.steps = end - first;
  }
}

} // namespace

bool has_parts(const Shot& shot) {
  return !shot.bands.empty() || has_uneven_steps(shot) ||
         (shot.method == Method::continuous && has_halos(shot));
}

std::vector<Shot> parts_of(const Shot& shot, const Detector& detector,
                           const StructureFactors* amplitudes) {
  std::vector<Shot> parts;
  const auto add = [&](Shot own) {
    if (own.flicker && has_uneven_steps(own)) {
      add_steps(own, *own.flicker, parts);
      return;
    }
    std::vector<Shot> halos;
    if (own.method == Method::continuous && has_halos(own)) {
      halos = sampled_halos(own, detector, *amplitudes);
      for (Crystal& crystal : own.lattices) {
        crystal.diffuse.reset();
      }
    }
    parts.push_back(std::move(own));
    std::ranges::move(halos, std::back_inserter(parts));
  };
  if (shot.bands.empty()) {
    add(shot);
  }
  for (const EnergyBand& band : shot.bands) {
    if (std::optional<Shot> own = part_in(shot, band)) {
      add(std::move(*own));
    }
  }
  return parts;
}

} // namespace exabragg::detail
