#include "simtbx/model/error.hpp"
#include "simtbx/model/sample.hpp"
#include "simtbx/scene/plan.hpp"

#include <algorithm>

namespace exabragg::scene {
namespace {

constexpr int most_cells = 1 << 21;
/// With these, 99 in 100 random spots are within 0.9 % of those of far smaller blocks.
constexpr WidestBlock widest{1.6F, 0.07F};

/// The widest cell that serves the sharpest spot that the detector could have.
double widest_cell_um(const Shot& shot, const Crystal& crystal, const Detector& detector,
                      double length_um) {
  using physics::square;
  const double by_domain = std::sqrt(gauss_width2) / 2 / crystal.domain_extremes_A()[1] *
                           std::ranges::min(shot.beam.wavelengths_A);
  const double by_divergence = 1e-3 * std::ranges::min(shot.beam.divergence_mrad) / fwhm_per_sigma;
  double distance_um = HUGE_VAL;
  double pixel_um = HUGE_VAL;
  for (const Panel& panel : detector.panels()) {
    distance_um =
        std::min(distance_um, 1e3 * dot(panel.origin_mm + shot.detector_shift_mm, panel.normal()));
    pixel_um = std::min(pixel_um, 1e3 * std::ranges::min(panel.pixel_size_mm));
  }
  const double blur2 = square(distance_um) * (square(by_domain) + square(by_divergence));
  return std::max(widest.deviations * std::sqrt(blur2 + std::min(blur2 / 2, square(pixel_um) / 16)),
                  widest.pixels * std::min(pixel_um, length_um));
}

void add_pose(Plan& plan, const Sample& sample, int number, Sample::Demand demand) {
  const Sample::Lit& lit = sample.poses()[number];
  const Sample::Past past = sample.past_of(number);
  const Slice stretches = appended(plan.stretches, [&] {
    std::ranges::copy(past.stretches, std::back_inserter(plan.stretches));
  });
  plan.lit_poses.push_back(
      {static_cast<int>(plan.specimens.size()), lit.pose, sample.cells_for(lit, demand), widest,
       plan.lit_cells, stretches, stretches.first + past.first_own,
       lit.volume_um3 > 0 ? static_cast<float>(1 / lit.volume_um3) : 0,
       static_cast<float>(lit.volume_um3 / sample.setting().crystal.volume_um3()),
       static_cast<float>(lit.volume_um3 / (sample.lit_volume_um3() * sample.transmission()))});
  plan.lit_cells += plan.lit_poses.back().cells.count();
  if (plan.lit_cells > most_cells) {
    detail::refuse("crystal.size_um: the crystals of this shot need over ", most_cells,
                   " cells; give fewer or smaller crystals, or a narrower frame");
  }
}

} // namespace

void plan_sample(Plan& plan, const Shot& shot, const Crystal& crystal, const Detector& detector,
                 double q_max) {
  const Sample& sample = *crystal.sample;
  const SampleSetting& setting = sample.setting();
  if (sample.lit_volume_um3() == 0) {
    return;
  }
  const Sample::Source source = sample.source();
  const Sample::Demand demand{
      widest_cell_um(shot, crystal, detector, std::cbrt(sample.lit_volume_um3())),
      setting.fading_A2_per_MGy * q_max * q_max / 2};
  const auto steps = static_cast<double>(setting.attenuations_per_um.size() - 1);
  const Specimen specimen{sample.solids(),
                          sample.profile(),
                          static_cast<int>(plan.profile_sums.size()),
                          setting.course.beam_axes.as<float>(),
                          appended(plan.attenuations,
                                   [&] {
                                     std::ranges::copy(setting.attenuations_per_um,
                                                       std::back_inserter(plan.attenuations));
                                   }),
                          static_cast<float>(setting.k_low),
                          steps > 0 ? static_cast<float>(steps / (setting.k_high - setting.k_low))
                                    : 0,
                          setting.mean_per_um,
                          static_cast<float>(setting.fading_A2_per_MGy),
                          static_cast<float>(sample.dose_bound_MGy()),
                          setting.has_footprint,
                          source.middle_um.as<float>(),
                          source.deviations_um.as<float>(),
                          appended(plan.lit_poses, [&] {
                            for (int i = 0; i < std::ssize(sample.poses()); ++i) {
                              add_pose(plan, sample, i, demand);
                            }
                          })};
  if (const physics::Profile& profile = sample.profile(); profile.sums != nullptr) {
    std::copy_n(profile.sums, (profile.u.pixels + 1) * (profile.v.pixels + 1),
                std::back_inserter(plan.profile_sums));
  }
  Blur& blur = plan.blurs.back();
  blur.specimen = static_cast<int>(plan.specimens.size());
  blur.sample_reach_mm = static_cast<float>(1e-3 * source.reach_um);
  plan.specimens.push_back(specimen);
}

} // namespace exabragg::scene
