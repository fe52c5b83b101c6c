#include "simtbx/model/error.hpp"
#include "tests/cpp/catch.hpp"
#include "tests/cpp/shots.hpp"
#include "tests/cpp/worker_probes.hpp"

using namespace exabragg;
using namespace exabragg::test;

namespace {

/// They differ in which kernels they need, and in the sizes of their tables.
std::vector<Shot> mixed_shots(const Shot& plain) {
  std::vector<Shot> shots(7, plain);
  for (int number = 0; number < std::ssize(shots); ++number) {
    shots[number].number = 100 - number;
    shots[number].scan.start_deg = 11.0 * number;
    shots[number].detector_shift_mm.z = number;
  }
  shots[1].backgrounds.clear();
  shots[2].lattices.clear();
  shots[3].method = Method::continuous;
  shots[4].lattices[0].shape = Shape::round;
  shots[4].beam.wavelengths_A = {1.1};
  shots[5].lattices.clear();
  shots[5].backgrounds.clear();
  shots[6].beam.wavelengths_A.clear();
  for (int channel = 0; channel < 20; ++channel) {
    shots[6].beam.wavelengths_A.push_back(eV_times_A / (12000 + 5 * channel));
  }
  return shots;
}

} // namespace

TEMPLATE_LIST_TEST_CASE("a batch has the bits of its shots rendered one by one", "", Variants) {
  Experiment experiment = plain_experiment();
  experiment.detector = Detector({centred_panel(21, 0.5, 30)}, {}, {{0, 3, 9, 4, 6}});
  std::vector<Shot> shots = mixed_shots(experiment.shot);
  if (GENERATE(false, true)) {
    for (Shot& shot : shots) {
      shot.noise = Noise{.seed = 3, .read_noise = 2};
    }
    shots[4].noise = Noise{.point_spread = PointSpread{}};
  }
  auto simulator = TestType::simulator(experiment);
  const Result batch = simulator.queue(shots);
  REQUIRE(batch.row_count() == shots.size());
  for (std::size_t row = shots.size(); row-- > 0;) {
    CAPTURE(row);
    CHECK((values_of(batch.rows(row, 1)) == values_of(simulator.render(shots[row]))));
  }
  CHECK(std::ranges::max(values_of(batch)) > 0);
  CHECK(batch.rows(2, 1).wait() == Approx(batch.wait() / 7));
  CHECK_THROWS_AS(batch.rows(6, 2), std::out_of_range);
}

TEST_CASE("many shots go in the launches of one") {
  Experiment experiment = plain_experiment();
  experiment.shot.noise = Noise{};
  auto simulator = FullCulled::simulator(experiment);
  simulator.render(experiment.shot);
  const auto kernels = [&](std::size_t count) {
    const std::vector<Shot> shots(count, experiment.shot);
    return kernels_of([&] { simulator.queue(shots).wait(); });
  };
  CHECK(kernels(9) == kernels(1));
}

TEST_CASE("results that are queued one after another may be read in any order") {
  Experiment experiment = plain_experiment();
  const std::vector<double> first = FullCulled::render(experiment);
  std::vector<Result> results;
  {
    auto simulator = FullCulled::simulator(experiment);
    for (int i = 0; i < 12; ++i) {
      results.push_back(simulator.queue({&experiment.shot, 1}));
      experiment.shot.beam.fluence_per_m2 *= 2;
    }
  }
  experiment.amplitudes.reset();
  for (int i = 11; i >= 0; --i) {
    CHECK(values_of(results[i])[7] == std::ldexp(first[7], i));
  }
}

TEST_CASE("a wrong batch is refused before any of it is queued") {
  const Experiment experiment = plain_experiment();
  auto simulator = FullCulled::simulator(experiment);
  std::vector<Shot> shots(3, experiment.shot);
  SECTION("empty") { shots.clear(); }
  SECTION("photons and counts") { shots[2].noise = Noise{}; }
  SECTION("a wrong last shot") { shots[2].oversample = 0; }
  CHECK(kernels_of([&] { CHECK_THROWS_AS(simulator.queue(shots), InputError); }).empty());
}

TEST_CASE("a queued shot that was called off says so when it is read") {
  if (!device::is_gpu()) {
    SUCCEED("a CPU has rendered a shot by the time that it is queued");
    return;
  }
  const Experiment experiment = plain_experiment();
  auto simulator = FullCulled::simulator(experiment);
  Shot endless = experiment.shot;
  endless.oversample = limits::oversample;
  endless.scan = {.width_deg = 1, .steps = 1000};
  const Result before = simulator.queue({&experiment.shot, 1});
  const Result first = simulator.queue({&endless, 1});
  const Result second = simulator.queue({&experiment.shot, 1});
  const std::vector<double> expected = values_of(before); // This copy runs beside the kernels.
  CHECK_THROWS_AS(first.wait([](std::string_view, double) { throw std::domain_error("enough"); }),
                  std::domain_error);
  CHECK_THROWS_AS(values_of(first), std::runtime_error);
  CHECK_THROWS_AS(second.on_device<float>(), std::runtime_error);
  CHECK(values_of(simulator.render(experiment.shot)) == expected);
}
