#include "simtbx/model/error.hpp"
#include "tests/cpp/catch.hpp"
#include "tests/cpp/shots.hpp"

#include <future>

using namespace exabragg;
using namespace exabragg::test;

TEMPLATE_LIST_TEST_CASE("a result outlives later shots and its simulator", "", Variants) {
  Experiment experiment = plain_experiment();
  const std::vector<double> expected = TestType::render(experiment);
  const Result kept = [&] {
    auto simulator = TestType::simulator(experiment);
    Result first = simulator.render(experiment.shot);
    experiment.shot.beam.fluence_per_m2 *= 2;
    CHECK(values_of(simulator.render(experiment.shot))[7] == 2 * expected[7]);
    return first;
  }();
  experiment.amplitudes.reset();
  CHECK(values_of(kept) == expected);
}

TEMPLATE_LIST_TEST_CASE("a shot's table adds up to its spots, under any policy", "", Variants) {
  Experiment experiment = plain_experiment();
  auto simulator = TestType::simulator(experiment);
  const auto [image, table] = simulator.queue_with_table(experiment.shot);
  CHECK(values_of(image) == TestType::render(experiment));
  double photons = 0;
  for (const ReflectionRow& row : simulator.rows_of(table)) {
    photons += row.photons;
  }
  experiment.shot.backgrounds.clear();
  const std::vector<double> spots = TestType::render(experiment);
  CHECK(std::abs(photons / std::accumulate(spots.begin(), spots.end(), 0.0) - 1) < 1e-5);
}

TEMPLATE_LIST_TEST_CASE("a refused shot leaves the simulator usable", "", Variants) {
  const Experiment experiment = plain_experiment();
  auto simulator = TestType::simulator(experiment);
  Shot wrong = experiment.shot;
  SECTION("NaN") { wrong.beam.wavelengths_A[1] = std::nan(""); }
  SECTION("a flat cell") { wrong.lattices[0].c_A = wrong.lattices[0].a_A; }
  SECTION("too many orientations") {
    wrong.scan.steps = 3'000'000;
    wrong.lattices[0].mosaic_rotations = {identity, identity};
  }
  SECTION("more photons than float32 holds") { wrong.lattices[0].scale = 1e50; }
  CHECK_THROWS_AS(simulator.render(wrong), InputError);
  CHECK(values_of(simulator.render(experiment.shot)) == TestType::render(experiment));
}

TEST_CASE("threads may share a simulator, and make their own") {
  const Experiment experiment = plain_experiment();
  const std::vector<double> expected = FullCulled::render(experiment);
  auto shared = FullCulled::simulator(experiment);
  std::array<std::future<bool>, 4> threads;
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      return values_of(shared.render(experiment.shot)) == expected &&
             ListCulled::render(experiment) == expected;
    });
  }
  for (auto& thread : threads) {
    CHECK(thread.get());
  }
}

TEMPLATE_LIST_TEST_CASE("a watcher can call a long shot off", "", Variants) {
  const Experiment experiment = plain_experiment();
  auto simulator = TestType::simulator(experiment);
  Shot endless = experiment.shot;
  endless.oversample = limits::oversample;
  endless.scan = {.width_deg = 1, .steps = 1000};
  const auto call_off = [](std::string_view terms, double /*share*/) {
    if (!terms.empty()) {
      throw std::domain_error("enough");
    }
  };
  CHECK_THROWS_AS(simulator.render(endless, call_off), std::domain_error);
  CHECK(values_of(simulator.render(experiment.shot)) == TestType::render(experiment));
}
