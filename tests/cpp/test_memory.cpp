#include "simtbx/model/error.hpp"
#include "tests/cpp/allocation_log.hpp"
#include "tests/cpp/catch.hpp"
#include "tests/cpp/shots.hpp"

using namespace exabragg;
using namespace exabragg::test;

namespace {

/// 100 channels and 25 domains.
Experiment like_a_still() {
  Experiment experiment = plain_experiment();
  experiment.shot.beam.wavelengths_A.clear();
  for (int channel = 0; channel < 100; ++channel) {
    experiment.shot.beam.wavelengths_A.push_back(eV_times_A / (7070 + channel));
  }
  for (int domain = 1; domain < 25; ++domain) {
    experiment.shot.lattices[0].mosaic_rotations.push_back(rotation({0, 1, 0}, 4e-5 * domain));
  }
  return experiment;
}

/// 7,600 pixels in square boxes, spread over a square detector.
std::vector<std::int64_t> boxes(std::int64_t side, std::int64_t box) {
  std::vector<std::int64_t> pixels;
  for (std::int64_t i = 0; i < 7600; ++i) {
    const std::int64_t number = i / (box * box);
    const std::int64_t slow = number * 7919 % (side - box) + i / box % box;
    const std::int64_t fast = number * 104729 % (side - box) + i % box;
    pixels.push_back(slow * side + fast);
  }
  return pixels;
}

} // namespace

TEMPLATE_TEST_CASE("a whitelist's memory does not grow with the detector", "", ListCulled,
                   ListExact) {
  const Experiment experiment = like_a_still();
  const std::int64_t side = GENERATE(3000, 60000);
  const std::int64_t box = GENERATE(10, 1);
  CAPTURE(side, box);
  const Detector detector({centred_panel(side, 330.0 / static_cast<double>(side), 141.7)});
  const std::vector<std::int64_t> pixels = boxes(side, box);

  TestType::render(plain_experiment()); // A backend may compile its kernels on first use.
  AllocationLog log;
  Simulator<Whitelist> simulator(detector, experiment.amplitudes, TestType::mode, pixels);
  const Result result = simulator.render(experiment.shot);
  CHECK(result.on_host<std::byte>().size() == pixels.size() * size_of(result.type()));

  CHECK(simulator.policy_bytes() <= 16 * pixels.size());
  CHECK(simulator.policy_bytes() == log.views["exabragg::accumulator"] +
                                        log.views["exabragg::indices"] +
                                        log.views["exabragg::sort order"]);
  log.views.erase("exabragg::amplitudes");
  std::size_t view_bytes = 0;
  for (const auto& view : log.views) {
    view_bytes += view.first.starts_with("exabragg::") ? view.second : 0;
  }
  CHECK(view_bytes < 1'000'000);
  CHECK(log.heap_bytes() < 1'000'000);
}

TEMPLATE_LIST_TEST_CASE("a warm shot allocates no view", "", Variants) {
  const Experiment experiment = plain_experiment();
  auto simulator = TestType::simulator(experiment);
  const std::vector<double> first = values_of(simulator.render(experiment.shot));
  const AllocationLog log;
  CHECK(values_of(simulator.render(experiment.shot)) == first);
  CHECK(log.views.empty());
}

TEST_CASE("an image beyond memory is refused") {
  const Detector detector({centred_panel(1'000'000, 0.001, 100)});
  CHECK_THROWS_AS(Simulator<FullDetector>(detector, nullptr, Mode::culled), InputError);
}
