#include "simtbx/model/experiment/shot.hpp"

#include "simtbx/model/experiment/energy_bands.hpp"
#include "simtbx/model/experiment/exposure.hpp"
#include "simtbx/model/experiment/inelastic.hpp"
#include "simtbx/model/experiment/sample.hpp"

namespace exabragg::experiment {
namespace {

/// All but the beam, the lattices and the bands.
exabragg::Shot frame_of(const Shot& shot, const Detector& detector, Method method) {
  require_ranges(shot.sampling);
  if (method == Method::continuous && !detector.picked_layers && detector.layers() > 1) {
    refuse_count("detector.layers", detector.layers());
  }
  const double energy_eV = shot.beam.mean_energy_eV();
  detector.require_counted(shot.beam.lines());
  // Member by member: g++ 12 destroys a nested aggregate twice if a later initialiser throws.
  exabragg::Shot made;
  made.backgrounds = shot.backgrounds;
  made.scan = shot.scan ? shot.scan->resolved() : exabragg::Scan{.steps = 1};
  made.oversample = shot.sampling.oversample.given;
  made.d_min_A = shot.sampling.d_min_A;
  made.attenuation_length_mm = detector.attenuation_length_at(energy_eV);
  made.detector_shift_mm = shot.detector_shift_mm;
  made.number = shot.number;
  made.air_attenuation_per_mm = detector.air_attenuation_at(energy_eV);
  made.method = method;
  made.layers = method == Method::discrete ? detector.layers() : 1;
  if (shot.beamstop) {
    made.beamstop = shot.beamstop->resolved();
  }
  if (shot.noise) {
    made.noise = shot.noise->resolved();
  }
  return made;
}

exabragg::Beam sources_of(const Shot& shot, Method method) {
  if (const auto& spectrum = shot.beam.parameters().spectrum; spectrum && shot.channel_parts > 1) {
    BeamParameters divided = shot.beam.parameters();
    divided.spectrum = spectrum->divided(shot.channel_parts);
    return shot.beam.with(std::move(divided)).resolved(method);
  }
  return shot.beam.resolved(method);
}

} // namespace

bool has_counts(const Shot& shot, const Detector& detector) {
  const auto is_counted = [](const Crystal& each) { return each.given_domains().has_value(); };
  return shot.sampling.oversample.given || detector.has_given_layers() || shot.beam.given_steps() ||
         (shot.scan && shot.scan->resolved().steps) ||
         std::ranges::any_of(shot.lattices, is_counted);
}

Method method_of(const Shot& shot, const Detector& detector) {
  if (const std::optional<Method> named = shot.sampling.method.given) {
    return *named;
  }
  const bool is_integrable =
      shot.beam.is_integrable() && std::ranges::all_of(shot.lattices, &Crystal::is_integrable);
  return is_integrable && !has_counts(shot, detector) ? Method::continuous : Method::discrete;
}

void renew_samples(Shot& shot) {
  for (Crystal& crystal : shot.lattices) {
    crystal.history.sample =
        crystal.has_size() ? sample_of(crystal, shot.beam, shot.scan) : nullptr;
  }
}

exabragg::Shot resolved(const Shot& shot, const Detector& detector) {
  if (std::ranges::none_of(shot.lattices, &Crystal::has_size)) {
    return resolved_with_samples(shot, detector);
  }
  Shot renewed = shot;
  renew_samples(renewed);
  return resolved_with_samples(renewed, detector);
}

exabragg::Shot resolved_with_samples(const Shot& shot, const Detector& detector) {
  const Method method = method_of(shot, detector);
  exabragg::Shot made = frame_of(shot, detector, method);
  made.beam = sources_of(shot, method);
  made.beam.tables = shot.tables;
  for (const Crystal& crystal : shot.lattices) {
    made.lattices.push_back(crystal.resolved(method, shot.beam));
    if (crystal.has_size()) {
      place_in_beam(made.lattices.back(), crystal.history.sample, method);
    }
  }
  made.bands = energy_bands(shot.beam, detector, !shot.lattices.empty(), !made.backgrounds.empty());
  add_inelastic(made, shot.beam, detector);
  if (const std::optional<TrueExposure> exposure = true_exposure(shot)) {
    exposure->apply_to(made);
  }
  return made;
}

exabragg::Shot bare(const Shot& shot, const Detector& detector) {
  exabragg::Shot made = frame_of(shot, detector, method_of(shot, detector));
  made.beam = shot.beam.lines();
  made.beam.tables = shot.tables;
  for (const Crystal& crystal : shot.lattices) {
    made.lattices.push_back(crystal.bare());
  }
  return made;
}

} // namespace exabragg::experiment
