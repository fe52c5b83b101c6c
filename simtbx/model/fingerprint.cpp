#include "simtbx/model/fingerprint.hpp"

#include "simtbx/model/digest.hpp"
#include "simtbx/model/limits.hpp"
#include "simtbx/model/sample.hpp"

namespace exabragg::detail {
namespace {

void add(Digest& digest, const Crystal& crystal) {
  const DomainSize size = crystal.domain_size.value_or(DomainSize{});
  const Mosaic mosaic = crystal.mosaic.value_or(Mosaic{});
  digest.add(crystal.cell(), crystal.cells, size.lengths_A, size.axes, crystal.shape, crystal.scale,
             crystal.b_factor_A2, crystal.mosaic_rotations, mosaic.spread_deg, mosaic.axes,
             mosaic.law, crystal.illuminated_fwhm_um);
  if (const auto& sample = crystal.sample) {
    digest.add(sample->sweep_digest(), sample->setting().fading_A2_per_MGy);
  }
  if (const auto& halos = crystal.diffuse) {
    digest.add(halos->gamma_A, halos->sigma_A, halos->stencil, halos->scale, halos->operators,
               halos->axes);
  }
}

void add(Digest& digest, const Detector& detector) {
  for (const Panel& panel : detector.panels()) {
    digest.add(panel.origin_mm, panel.fast_axis, panel.slow_axis, panel.pixel_size_mm, panel.size);
  }
  digest.add(detector.sensor().thickness_mm, detector.sensor().attenuation_length_mm);
}

} // namespace

std::int64_t fingerprint_of(const Shot& shot, const Detector& detector,
                            const StructureFactors* amplitudes) {
  const Beam& beam = shot.beam;
  Digest digest;
  digest.add(beam.wavelengths_A, beam.weights, beam.directions, beam.fluence_per_m2,
             beam.kahn_factor, beam.polarization_axis, beam.tables, beam.channels_eV,
             beam.divergence_mrad);
  digest.add(shot.scan.axis, shot.scan.start_deg, shot.scan.width_deg, shot.d_min_A,
             shot.attenuation_length_mm, shot.detector_shift_mm, shot.air_attenuation_per_mm);
  for (const Crystal& crystal : shot.lattices) {
    add(digest, crystal);
  }
  if (amplitudes != nullptr && !shot.lattices.empty()) {
    digest.add(amplitudes->digest());
  }
  for (const Background& background : shot.backgrounds) {
    digest.add(background.stol_per_A, background.amplitudes, background.effective_molecules());
    if (background.image) {
      digest.add(background.image->digest(), background.scale);
    }
  }
  if (const std::optional<Background>& compton = shot.inelastic.compton) {
    digest.add(compton->amplitudes, compton->molecules);
  }
  for (const Fluorescence& line : shot.inelastic.lines) {
    digest.add(line.electrons2);
  }
  if (const auto& stop = shot.beamstop) {
    digest.add(stop->position_mm, stop->radius_mm, stop->arm_width_mm, stop->arm_direction);
    if (stop->edge_width_mm > 0) {
      digest.add(stop->edge_width_mm);
    }
  }
  add(digest, detector);
  return static_cast<std::int64_t>(digest.value() % limits::shots);
}

} // namespace exabragg::detail
