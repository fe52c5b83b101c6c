#include "simtbx/scene/plan.hpp"

#include "simtbx/model/method.hpp"

#include <algorithm>
#include <limits>

namespace exabragg::scene {
namespace {

physics::Shadow shadow_of(const Beamstop& beamstop) {
  const double distance = norm(beamstop.position_mm);
  const Vec3 towards = unit(beamstop.position_mm);
  const Vec3 across = unit(cross(towards, beamstop.arm_direction));
  return {towards,
          cross(across, towards),
          across,
          beamstop.radius_mm / distance,
          beamstop.arm_width_mm / 2 / distance,
          beamstop.edge_width_mm / distance};
}

void plan_sampling(Exposure& exposure, const Shot& shot, const Sensor& sensor) {
  exposure.oversample = static_cast<int>(shot.oversample.value_or(1));
  exposure.layers = 1;
  if (sensor.thickness_mm > 0) {
    exposure.layers = static_cast<int>(shot.layers.value_or(1));
    exposure.layer_mm = sensor.thickness_mm / exposure.layers;
    exposure.layer_opacity = exposure.layer_mm / shot.attenuation_length_mm.value_or(
                                                     sensor.attenuation_length_mm.value_or(0));
    if (shot.halos_alone) {
      constexpr double oblique_cosine = 0.85; // Only for oblique rays does the depth matter.
      exposure.lift_mm =
          exposure.layer_mm * (0.5 - physics::mean_depth(exposure.layer_opacity / oblique_cosine));
    }
  }
  exposure.air_attenuation_per_mm = shot.air_attenuation_per_mm;
  exposure.shift_mm = shot.detector_shift_mm;
  if (shot.beamstop) {
    exposure.shadow = shadow_of(*shot.beamstop);
  }
}

double greatest_deflection(std::span<const Pencil> pencils, const Shot& shot,
                           const Detector& detector) {
  double divergence = 0;
  for (const Pencil& pencil : pencils) {
    divergence = std::max(divergence, norm(pencil.direction - pencils[0].direction));
  }
  return std::min(
      detector.greatest_deflection(pencils[0].direction, shot.detector_shift_mm) + divergence, 2.0);
}

Exposure plan_shot(Plan& plan, const Shot& shot, const Detector& detector) {
  Exposure exposure{};
  exposure.photons_per_electron2 = electron_radius_squared_m2 * shot.beam.fluence_per_m2;
  exposure.kahn_factor = shot.beam.kahn_factor;
  exposure.q_max = shot.d_min_A ? 1 / *shot.d_min_A : std::numeric_limits<double>::infinity();
  plan_sampling(exposure, shot, detector.sensor());

  plan_sources(plan, exposure, shot.beam);
  const double deflection =
      greatest_deflection(part_of(plan.pencils, exposure.pencils), shot, detector);
  double longest_edge = 0;
  const double q_max = deflection / std::ranges::min(shot.beam.wavelengths_A);
  exposure.lattices = appended(plan.lattices, [&] {
    for (const Crystal& crystal : shot.lattices) {
      plan_lattice(plan, crystal, shot.scan, detail::method_of(shot, detector.sensor()), q_max);
      if (crystal.sample && plan.lattices.back().continuous()) {
        plan_sample(plan, shot, crystal, detector, std::min(q_max, exposure.q_max));
      }
      plan.lattices.back().spot_factor *= shot.halos_alone ? 0 : 1;
      longest_edge =
          std::max({longest_edge, norm(crystal.a_A), norm(crystal.b_A), norm(crystal.c_A)});
    }
  });
  if (!shot.lattices.empty()) {
    plan_bands(plan, exposure, longest_edge, deflection,
               detail::method_of(shot, detector.sensor()));
  }
  if (shot.method == Method::continuous) {
    plan_continuum(plan, exposure, shot, detector);
  }
  plan_background(plan, exposure, shot, detector, deflection);
  return exposure;
}

void plan_dispersion(Plan& plan, const StructureFactors& amplitudes) {
  const std::size_t groups = amplitudes.groups().size();
  plan.dispersion.resize(plan.channels.size() * groups);
  for (std::size_t group = 0; group < groups; ++group) {
    std::size_t interval = 0;
    for (std::size_t channel = 0; channel < plan.channels.size(); ++channel) {
      const std::complex<double> value =
          amplitudes.groups()[group].at(eV_times_A * plan.channels[channel].k, interval);
      plan.dispersion[channel * groups + group] = {value.real(), value.imag()};
    }
  }
}

} // namespace

void plan_coarse_orientations(Plan& plan, std::size_t first) {
  constexpr std::size_t block = CoarseOrientations::count;
  plan.coarse.resize((plan.orientations.size() + block - 1) / block);
  for (std::size_t i = first; i < plan.orientations.size(); ++i) {
    plan.coarse[i / block].set(static_cast<int>(i % block), plan.orientations[i].as<float>());
  }
}

void Plan::assign(std::span<const Shot> shots, const Detector& detector,
                  const StructureFactors* amplitudes) {
  for_each([](auto& list) { list.clear(); });
  images.clear();
  angle_steps = lit_cells = 0;
  for (const Shot& shot : shots) {
    exposures.push_back(plan_shot(*this, shot, detector));
    numbers.push_back(shot.number.value_or(0));
  }
  if (amplitudes != nullptr) {
    plan_dispersion(*this, *amplitudes);
  }
  plan_coarse_orientations(*this);
}

} // namespace exabragg::scene
