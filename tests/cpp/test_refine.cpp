#include "simtbx/model/prediction.hpp"
#include "simtbx/refine/spot_set.hpp"
#include "tests/cpp/catch.hpp"
#include "tests/cpp/shots.hpp"

#include <bit>

using namespace exabragg;
using namespace exabragg::test;
using namespace exabragg::refine;

namespace {

constexpr float level = 3;

/// The simulator's spots of a still, without noise and on a level background.
struct Still {
  Experiment experiment = plain_experiment();
  Variables variables{};
  std::vector<Spot> spots;
  std::vector<float> photons;
  std::vector<double> sums;
  std::vector<Trial> trials;

  Still() {
    constexpr int side = 400;
    experiment.detector = Detector({centred_panel(side, 0.1, 100)});
    Shot& shot = experiment.shot;
    shot.method = Method::continuous;
    shot.backgrounds.clear();
    shot.beam.wavelengths_A = {1};
    shot.beam.divergence_mrad = {1, 1};
    shot.air_attenuation_per_mm = 0.01;
    Crystal& crystal = shot.lattices[0];
    crystal.cells.reset();
    crystal.domain_size = {{600, 800, 1000}};
    crystal.mosaic = {{0.1, 0.05, 0.15}};
    crystal.illuminated_fwhm_um = {100, 100, 100};
    crystal.scale = 1e3;
    const auto logs = [](Vec3 v) { return Vec3{std::log(v.x), std::log(v.y), std::log(v.z)}; };
    variables = {.lattice = {crystal.cell(), {}, {}, 0, 0},
                 .log_energy_factor = 0,
                 .log_bandwidth = -12,
                 .log_divergence_mrad = {0, 0},
                 .log_illuminated_fwhm_um = logs(crystal.illuminated_fwhm_um),
                 .shift_mm = {},
                 .turn = {}};
    const std::vector<double> image = FullCulled::render(experiment);
    for (const auto& [lattice, index, passage, box] : predict_spots(shot, experiment.detector)) {
      std::vector<float> own;
      for (int slow = box.slow_begin; slow < box.slow_end; ++slow) {
        for (int fast = box.fast_begin; fast < box.fast_end; ++fast) {
          own.push_back(level + static_cast<float>(image[slow * side + fast]));
        }
      }
      const double sum =
          std::accumulate(own.begin(), own.end(), -level * static_cast<double>(own.size()));
      const bool inside = std::min(box.fast_begin, box.slow_begin) > 0 &&
                          std::max(box.fast_end, box.slow_end) < side;
      if (inside && sum > 300 && norm2(index.as<double>()) > 0) {
        trials.push_back({static_cast<std::int32_t>(spots.size()), 1, 0.3F, 1});
        spots.push_back({index, box, 0, 0, {}});
        photons.insert(photons.end(), own.begin(), own.end());
        sums.push_back(sum);
      }
    }
  }

  Sums evaluate(SpotSet& set, const Variables& at, std::span<MeasuredSpot> measured = {}) const {
    const std::array<std::int32_t, 1> lattices{};
    const std::array blocks{Block{0, static_cast<std::int32_t>(trials.size()), 0}};
    Sums result{};
    set.evaluate({lattices, {&at, 1}, trials, blocks, 0, measured.empty()}, {&result, 1}, measured);
    return result;
  }
};

} // namespace

TEST_CASE("a refinement's spots are the simulator's, and its derivatives are its loss's") {
  Still still;
  REQUIRE(still.spots.size() > 4);
  SpotSet set(still.experiment.detector, {still.experiment.shot}, still.spots, still.photons, {});
  std::vector<MeasuredSpot> measured(still.spots.size());
  still.evaluate(set, still.variables, measured);
  still.variables.lattice.log_scale = std::log(still.sums[0] / measured[0].unit_photons);
  still.evaluate(set, still.variables, measured);
  for (std::size_t i = 0; i < measured.size(); ++i) {
    CAPTURE(still.sums[i], measured[i].partiality);
    CHECK(std::abs(measured[i].unit_photons / still.sums[i] - 1) < 0.005);
    CHECK(std::abs(measured[i].photons / still.sums[i] - 1) < 0.005);
    CHECK(std::abs(measured[i].sum / measured[i].summed_share / still.sums[i] - 1) < 0.005);
    CHECK(std::abs(measured[i].background - level) < 0.05);
  }

  // The panels are off, so that every variable has a derivative. `turn` has no value to vary.
  still.variables.shift_mm = {0.01, -0.02, 0.1};
  still.variables.lattice.log_scale += 0.3;
  const Sums here = still.evaluate(set, still.variables);
  for (int variable = 0; variable < variable_count - 3; ++variable) {
    const double error = 1 / std::sqrt(here.curvature[variable][variable] + 400);
    const auto loss_at = [&](double step) {
      auto values = std::bit_cast<std::array<double, variable_count>>(still.variables);
      values[variable] += step;
      return still.evaluate(set, std::bit_cast<Variables>(values), measured).loss;
    };
    const double fall = (loss_at(0.3 * error) - loss_at(-0.3 * error)) / 0.6;
    CAPTURE(variable, fall);
    CHECK(std::abs(error * here.gradient[variable] - fall) < 0.05 + 0.01 * std::abs(fall));
  }
}

TEST_CASE("a refinement refuses a box beyond its panel, and a trial of no spot") {
  Still still;
  const Experiment& experiment = still.experiment;
  SpotSet set(experiment.detector, {experiment.shot}, still.spots, still.photons, 1);
  still.trials[0].spot = -1;
  CHECK_THROWS_AS(still.evaluate(set, still.variables), InputError);
  still.spots[0].box.fast_begin = -1;
  CHECK_THROWS_AS(SpotSet(experiment.detector, {experiment.shot}, still.spots, still.photons, {}),
                  InputError);
}
