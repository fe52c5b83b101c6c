#include "simtbx/model/shot.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/limits.hpp"

#include <algorithm>

namespace exabragg {

using namespace detail;

namespace {

void validate_lattices(const Shot& shot, const StructureFactors* amplitudes) {
  require_count("crystal", shot.lattices.size(), 0, limits::lattices);
  if (shot.lattices.empty()) {
    return;
  }
  if (amplitudes == nullptr) {
    refuse("a crystal needs structure_factors: give them to the simulator");
  }
  amplitudes->require_covers(shot.beam);
  std::int64_t domains = 0;
  for (const Crystal& crystal : shot.lattices) {
    validate(crystal);
    domains += std::ssize(crystal.mosaic_rotations);
  }
  if (domains * shot.scan.steps > limits::orientations) {
    refuse("scan.steps = ", shot.scan.steps, " times ", domains, " mosaic domains is over ",
           limits::orientations, " orientations: use fewer of either");
  }
}

void validate_against(const Shot& shot, const Detector& detector) {
  const Sensor& sensor = detector.sensor();
  if (shot.attenuation_length_mm) {
    require_within("detector.attenuation_length_mm", *shot.attenuation_length_mm, 1e-9, 1e9);
  } else if (sensor.thickness_mm > 0 && !sensor.attenuation_length_mm) {
    refuse("detector.thickness_mm = ", sensor.thickness_mm,
           ": give detector.attenuation_length_mm as well");
  }
  if (shot.detector_shift_mm == Vec3{}) {
    return;
  }
  require_within("detector_shift_mm", shot.detector_shift_mm, -1e7, 1e7);
  for (const Panel& panel : detector.panels()) {
    if (dot(panel.origin_mm + shot.detector_shift_mm, panel.normal()) < 1e-6) {
      refuse("detector_shift_mm = ", shot.detector_shift_mm,
             " takes a panel through the sample: shift it less");
    }
  }
}

/// Values past float32's range would come out as infinity.
void validate_brightness(const Shot& shot, const Detector& detector,
                         const StructureFactors* amplitudes) {
  double electrons2 = 0;
  for (const Crystal& crystal : shot.lattices) {
    electrons2 += crystal.scale * std::pow(crystal.cell_count() * amplitudes->largest(), 2);
  }
  for (const Background& background : shot.backgrounds) {
    electrons2 += background.molecules * std::pow(std::ranges::max(background.amplitudes), 2);
  }
  const double photons = electron_radius_squared_m2 * shot.beam.fluence_per_m2 * electrons2 *
                         detector.largest_solid_angle();
  if (photons > 1e37) {
    refuse("a pixel could get ", photons,
           " photons, which float32 cannot hold: lower "
           "beam.fluence_per_m2, crystal.scale or background.molecules");
  }
}

} // namespace

Mat3 Scan::rotation_at(std::int64_t step) const {
  const double middle = (static_cast<double>(step) + 0.5) / static_cast<double>(steps);
  return rotation(unit(axis), (start_deg + middle * width_deg) * pi / 180);
}

void validate(const Scan& scan) {
  require_direction("scan.axis", scan.axis);
  require_within("scan.start_deg", scan.start_deg, -1e7, 1e7);
  require_within("scan.width_deg", scan.width_deg, -1e7, 1e7);
  require_within("scan.steps", static_cast<double>(scan.steps), 1, limits::orientations);
}

void validate(const Beamstop& beamstop) {
  require_direction("beamstop.position_mm", beamstop.position_mm);
  require_direction("beamstop.arm_direction", beamstop.arm_direction);
  require_within("beamstop.radius_mm", beamstop.radius_mm, 0, 1e4);
  require_within("beamstop.arm_width_mm", beamstop.arm_width_mm, 0, 1e4);
  if (norm(cross(unit(beamstop.position_mm), unit(beamstop.arm_direction))) < 1e-6) {
    refuse("beamstop.arm_direction = ", beamstop.arm_direction,
           " lies along the beam: give a direction across it");
  }
}

void validate(const Shot& shot, const Detector& detector, const StructureFactors* amplitudes) {
  validate(shot.beam);
  validate(shot.scan);
  validate_lattices(shot, amplitudes);
  require_count("background", shot.backgrounds.size(), 0, limits::backgrounds);
  for (const Background& background : shot.backgrounds) {
    validate(background);
  }
  require_within("sampling.oversample", static_cast<double>(shot.oversample), 1,
                 limits::oversample);
  if (shot.d_min_A) {
    require_within("sampling.d_min_A", *shot.d_min_A, 1e-4, 1e6);
  }
  if (shot.beamstop) {
    validate(*shot.beamstop);
  }
  if (shot.noise) {
    validate(*shot.noise);
  }
  validate_shot_number(shot.number);
  validate_against(shot, detector);
  validate_brightness(shot, detector, amplitudes);
}

} // namespace exabragg
