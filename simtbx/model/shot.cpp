#include "simtbx/model/shot.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/halo_samples.hpp"
#include "simtbx/model/limits.hpp"
#include "simtbx/model/method.hpp"
#include "simtbx/physics/spot.hpp"

#include <algorithm>

namespace exabragg {

using namespace detail;

namespace {

void validate_lattices(const Shot& shot, const StructureFactors* amplitudes) {
  if (shot.lattices.empty()) {
    return;
  }
  if (amplitudes == nullptr) {
    refuse("a crystal needs structure_factors: give them to the simulator");
  }
  amplitudes->require_covers(shot.beam);
  std::int64_t domains = 0;
  for (const Crystal& crystal : shot.lattices) {
    domains += std::ssize(crystal.mosaic_rotations);
  }
  if (domains * shot.scan.step_count() > limits::orientations) {
    refuse("scan.steps = ", shot.scan.step_count(), " times ", domains, " mosaic domains is over ",
           limits::orientations, " orientations: use fewer of either");
  }
}

void validate_flicker(const Flicker& flicker) {
  double mean = 0;
  for (const double factor : flicker) {
    require_within("a factor of the shot's flicker", factor, 0, flicker_slices);
    mean += factor / flicker_slices;
  }
  require_within("the mean of the shot's flicker", mean, 1 - 1e-6, 1 + 1e-6);
}

/// It takes a Shot, an EnergyBand or a Fluorescence.
void validate_attenuation(const auto& absorbed, const Sensor& sensor) {
  require_within("air_attenuation_per_mm", absorbed.air_attenuation_per_mm, 0, 1e9);
  if (const std::optional<double> length_mm = absorbed.attenuation_length_mm) {
    require_within("detector.attenuation_length_mm", *length_mm, 1e-9, 1e9);
  } else if (sensor.thickness_mm > 0 && !sensor.attenuation_length_mm) {
    refuse("detector.thickness_mm = ", sensor.thickness_mm,
           ": give detector.attenuation_length_mm as well");
  }
}

void validate_inelastic(const Inelastic& inelastic, const Sensor& sensor) {
  if (inelastic.compton) {
    validate(*inelastic.compton);
  }
  require_within("compton_slope", inelastic.compton_slope, -100, 100);
  require_count("the list of fluorescence lines", inelastic.lines.size(), 0, 1000);
  for (const Fluorescence& line : inelastic.lines) {
    require_within("a fluorescence line's electrons²", line.electrons2, 0, 1e100);
    validate_attenuation(line, sensor);
  }
}

/// A bound on the factor by which a negative B raises F², for reflections up to `q_max`.
double sharpening(const Crystal& crystal, const StructureFactors& amplitudes, double q_max) {
  const double at_edge = physics::debye_waller(crystal.b_factor_A2, {q_max, 0, 0});
  if (at_edge < 1e6) {
    return std::max(at_edge, 1.0);
  }
  // The list may end well within the detector's edge, and only now is that worth a search.
  const Mat3 reciprocal_cell = inverse(crystal.cell());
  const MillerBox& box = amplitudes.box();
  double longest = 0;
  for (int h = box.low.x; h <= box.high.x; ++h) {
    for (int k = box.low.y; k <= box.high.y; ++k) {
      for (int l = box.low.z; l <= box.high.z; ++l) {
        if (const Miller index{h, k, l}; amplitudes.rows()[box.position(index)] >= 0) {
          longest = std::max(longest, norm(reciprocal_cell * index.as<double>()));
        }
      }
    }
  }
  return physics::debye_waller(crystal.b_factor_A2, {std::min(longest, q_max), 0, 0});
}

/// About the longest scattering vector that is rendered.
double reach_of(const Shot& shot, const Detector& detector) {
  const double edge =
      detector.greatest_deflection(unit(shot.beam.direction(0)), shot.detector_shift_mm) /
      std::ranges::min(shot.beam.wavelengths_A);
  return shot.d_min_A ? std::min(edge, 1 / *shot.d_min_A) : edge;
}

/// Values past float32's range would come out as infinity.
void validate_brightness(const Shot& shot, const Detector& detector,
                         const StructureFactors* amplitudes) {
  double electrons2 = 0;
  for (const Crystal& crystal : shot.lattices) {
    electrons2 += crystal.scale * std::pow(crystal.cell_count() * amplitudes->largest(), 2) *
                  sharpening(crystal, *amplitudes, reach_of(shot, detector));
  }
  double photons = 0;
  for (const Background& background : shot.backgrounds) {
    if (background.image) {
      photons += background.scale * background.image->largest();
    } else {
      electrons2 += background.molecules * std::pow(std::ranges::max(background.amplitudes), 2);
    }
  }
  if (photons > 1e37) {
    refuse("a pixel could get ", photons,
           " photons, which float32 cannot hold: lower background.scale");
  }
  if (const std::optional<Background>& compton = shot.inelastic.compton) {
    electrons2 += compton->molecules * std::pow(std::ranges::max(compton->amplitudes), 2);
  }
  for (const Fluorescence& line : shot.inelastic.lines) {
    electrons2 += line.electrons2;
  }
  photons += electron_radius_squared_m2 * shot.beam.fluence_per_m2 * electrons2 *
             detector.largest_solid_angle();
  if (photons > 1e37) {
    refuse(
        "a pixel could get ", photons,
        " photons, which float32 cannot hold: lower "
        "beam.fluence_per_m2, crystal.scale or background.molecules, or raise crystal.b_factor_A2");
  }
}

} // namespace

Mat3 Scan::rotation_at(std::int64_t step) const {
  const double middle = (static_cast<double>(step) + 0.5) / static_cast<double>(step_count());
  return rotation(unit(axis), (start_deg + middle * width_deg) * pi / 180);
}

std::optional<Shot> part_in(const Shot& shot, const EnergyBand& band) {
  const Beam& beam = shot.beam;
  std::vector<double> weights(beam.wavelengths_A.size());
  double all = 0;
  double own = 0;
  for (std::size_t source = 0; source < weights.size(); ++source) {
    const double wavelength = beam.wavelengths_A[source];
    const bool holds = band.shortest_A <= wavelength && wavelength < band.longest_A;
    weights[source] = holds ? beam.weight(source) : 0;
    all += beam.weight(source);
    own += weights[source];
  }
  if (own == 0) {
    return std::nullopt;
  }
  Shot part = shot;
  part.bands.clear();
  part.beam.weights = std::move(weights);
  part.beam.fluence_per_m2 *= own / all;
  scale_images(part.backgrounds, own / all);
  part.attenuation_length_mm = band.attenuation_length_mm;
  part.air_attenuation_per_mm = band.air_attenuation_per_mm;
  part.inelastic.compton_slope = band.compton_slope;
  if (band.is_background) {
    part.lattices.clear();
  } else {
    part.backgrounds.clear();
  }
  return part;
}

void validate(const Scan& scan) {
  require_direction("scan.axis", scan.axis);
  require_within("scan.start_deg", scan.start_deg, -1e7, 1e7);
  require_within("scan.width_deg", scan.width_deg, -1e7, 1e7);
  require_within("scan.steps", static_cast<double>(scan.step_count()), 1, limits::orientations);
}

void validate(const Beamstop& beamstop) {
  require_direction("beamstop.position_mm", beamstop.position_mm);
  require_direction("beamstop.arm_direction", beamstop.arm_direction);
  require_within("beamstop.radius_mm", beamstop.radius_mm, 0, 1e4);
  require_within("beamstop.arm_width_mm", beamstop.arm_width_mm, 0, 1e4);
  require_within("beamstop.edge_width_mm", beamstop.edge_width_mm, 0, 1e4);
  if (norm(cross(unit(beamstop.position_mm), unit(beamstop.arm_direction))) < 1e-6) {
    refuse("beamstop.arm_direction = ", beamstop.arm_direction,
           " lies along the beam: give a direction across it");
  }
}

void detail::validate_geometry(const Shot& shot) {
  validate(shot.beam);
  validate(shot.scan);
  require_count("crystal", shot.lattices.size(), 0, limits::lattices);
  for (const Crystal& crystal : shot.lattices) {
    validate(crystal);
  }
  if (shot.d_min_A) {
    require_within("sampling.d_min_A", *shot.d_min_A, limits::d_min_A);
  }
}

void detail::validate_shift(const Shot& shot, const Detector& detector) {
  if (shot.detector_shift_mm == Vec3{}) {
    return;
  }
  require_within("detector_shift_mm", shot.detector_shift_mm, limits::position_mm);
  for (const Panel& panel : detector.panels()) {
    if (dot(panel.origin_mm + shot.detector_shift_mm, panel.normal()) < 1e-6) {
      refuse("detector_shift_mm = ", shot.detector_shift_mm,
             " takes a panel through the sample: shift it less");
    }
  }
}

void validate(const Shot& shot, const Detector& detector, const StructureFactors* amplitudes) {
  validate_geometry(shot);
  validate_lattices(shot, amplitudes);
  require_count("background", shot.backgrounds.size(), 0, limits::backgrounds);
  for (const Background& background : shot.backgrounds) {
    validate(background);
    if (background.image) {
      background.image->require_fits(detector);
    }
  }
  require_within("sampling.oversample", static_cast<double>(shot.oversample.value_or(1)), 1,
                 limits::oversample);
  require_within("detector.layers", static_cast<double>(shot.layers.value_or(1)), 1,
                 limits::layers);
  if (shot.beamstop) {
    validate(*shot.beamstop);
  }
  if (shot.noise) {
    validate(*shot.noise);
  }
  if (shot.flicker) {
    validate_flicker(*shot.flicker);
  }
  validate_shot_number(shot.number.value_or(0));
  validate_method(shot, detector.sensor());
  validate_attenuation(shot, detector.sensor());
  for (const EnergyBand& band : shot.bands) {
    validate_attenuation(band, detector.sensor());
  }
  validate_inelastic(shot.inelastic, detector.sensor());
  validate_shift(shot, detector);
  validate_brightness(shot, detector, amplitudes);
  for (const Crystal& crystal : shot.lattices) {
    if (crystal.diffuse && shot.method == Method::continuous) {
      halo_counts(shot, crystal, detector, *amplitudes);
    }
  }
}

} // namespace exabragg
