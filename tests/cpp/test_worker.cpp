// The worker's operations, with however many lanes and threads this build gives it.
#include "tests/cpp/catch.hpp"
#include "tests/cpp/shots.hpp"
#include "tests/cpp/worker_probes.hpp"

using namespace exabragg;
using namespace exabragg::test;

TEST_CASE("a worker's reductions and searches take in every lane") {
  const Findings found = probe_worker();
  std::vector<int> values(found.lanes);
  for (int lane = 0; lane < found.lanes; ++lane) {
    values[lane] = (37 * lane + 11) % 101;
  }
  const auto sum = static_cast<float>(std::reduce(values.begin(), values.end()));
  CHECK(found.least == std::ranges::min(values));
  CHECK(found.greatest == std::ranges::max(values));
  CHECK(found.sum == sum);
  CHECK(found.row_sums == std::array{sum, 2 * sum, 3 * sum, 4 * sum});
  for (int i = 0; i < std::ssize(found.searched); ++i) {
    CHECK(found.searched[i] == (7 * i < 300 ? 7 * i : 0));
    CHECK(found.searched_in_rows[i] == (35 + 7 * i < 290 ? 35 + 7 * i : 0));
  }
}

TEST_CASE("live values of Uniform do not share a place") {
  CHECK(probe_worker().uniforms == std::array{1, 2, 3});
}

TEST_CASE("Kokkos's profiling tools see the kernels") {
  const Experiment experiment = plain_experiment();
  auto simulator = FullCulled::simulator(experiment);
  const std::vector<std::string> labels = kernels_of([&] { simulator.render(experiment.shot); });
  CHECK(std::ranges::count(labels, "exabragg::spots") == 1);
  CHECK(std::ranges::count(labels, "exabragg::background") == 1);
}
