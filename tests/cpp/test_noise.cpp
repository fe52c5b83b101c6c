#include "tests/cpp/allocation_log.hpp"
#include "tests/cpp/catch.hpp"
#include "tests/cpp/shots.hpp"

using namespace exabragg;
using namespace exabragg::test;

namespace {

Experiment noisy_experiment(bool spread) {
  Experiment experiment = plain_experiment();
  Noise noise{.seed = 5, .calibration = 0.03, .gain = 20, .offset = 9, .read_noise = 2};
  if (spread) {
    noise.point_spread = PointSpread{PointSpread::Shape::fiber, 1.5, 4};
  }
  experiment.shot.noise = noise;
  return experiment;
}

std::vector<std::int32_t> counts_of(const Result& result) {
  REQUIRE(result.type() == ValueType::int32);
  const auto counts = result.on_host<std::int32_t>();
  return {counts.begin(), counts.end()};
}

} // namespace

TEST_CASE("a policy of one's own gets the full image's counts") {
  const Mode mode = GENERATE(Mode::culled, Mode::exact);
  const Experiment experiment = noisy_experiment(GENERATE(false, true));
  const Detector detector(experiment.detector.panels(), {}, {{0, 20, 22, 0, 50}});
  const PixelBox box{0, 2, 41, 17, 30};
  const auto full = counts_of(
      Simulator<FullDetector>(detector, experiment.amplitudes, mode).render(experiment.shot));
  std::vector<std::int32_t> wanted;
  for (int slow = box.slow_begin; slow < box.slow_end; ++slow) {
    for (int fast = box.fast_begin; fast < box.fast_end; ++fast) {
      wanted.push_back(full[slow * 50 + fast]);
    }
  }
  Simulator<Rectangle> part(detector, experiment.amplitudes, mode, box);
  CHECK(counts_of(part.render(experiment.shot)) == wanted);
}

TEMPLATE_LIST_TEST_CASE("a noisy shot allocates no View once warm", "", Variants) {
  Experiment experiment = noisy_experiment(GENERATE(false, true));
  auto simulator = TestType::simulator(experiment);
  const auto first = counts_of(simulator.render(experiment.shot));
  const AllocationLog log;
  experiment.shot.number = 1;
  CHECK(counts_of(simulator.render(experiment.shot)) != first);
  CHECK(log.views.empty());
}
