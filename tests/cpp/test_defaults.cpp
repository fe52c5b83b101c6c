#include "simtbx/model/sampling.hpp"
#include "tests/cpp/catch.hpp"
#include "tests/cpp/norms.hpp"
#include "tests/cpp/shots.hpp"

namespace exabragg::test {
namespace {

/// Its shot leaves every choice open.
Experiment open_experiment() {
  Experiment experiment = plain_experiment();
  experiment.shot = {.beam = {.wavelengths_A = {1}, .fluence_per_m2 = 1e26},
                     .lattices = experiment.shot.lattices,
                     .scan = {.width_deg = 2}};
  return experiment;
}

Shot settled(const Experiment& experiment) {
  return settled(experiment.shot, experiment.detector, experiment.amplitudes.get());
}

} // namespace

TEST_CASE("a shot that names no method is integrated") {
  Experiment experiment = open_experiment();
  const std::vector<double> unasked = FullCulled::render(experiment);
  experiment.shot.method = Method::continuous;
  CHECK(unasked == FullCulled::render(experiment));
}

TEST_CASE("a count or a shape chooses the discrete method, which picks the other counts",
          "[heavy]") {
  Experiment experiment = open_experiment();
  experiment.detector = Detector(experiment.detector.panels(), {2, 1});
  const std::vector<double> integrated = FullCulled::render(experiment);
  bool is_gaussian = true;
  SECTION("sub-pixels") { experiment.shot.oversample = 12; }
  SECTION("steps") { experiment.shot.scan.steps = 30; }
  SECTION("layers") { experiment.detector = Detector(experiment.detector.panels(), {2, 1, 8}); }
  SECTION("a shape") {
    experiment.shot.lattices[0].shape = Shape::round;
    is_gaussian = false;
  }
  const Shot shot = settled(experiment);
  CHECK(shot.method == Method::discrete);
  CHECK(shot.oversample > 1);
  CHECK(shot.scan.steps > 1);
  CHECK(shot.layers > 1);
  CHECK((relative_error(FullCulled::render(experiment), integrated) < 0.03) == is_gaussian);
}

TEST_CASE("spots beyond the continuous method's bound are sampled, or else refused") {
  Experiment experiment = open_experiment();
  experiment.shot.lattices[0].cells = Vec3{1, 1, 30};
  CHECK(settled(experiment).method == Method::discrete);
  experiment.shot.beam.divergence_mrad = {1, 1};
  CHECK_THROWS_AS(settled(experiment), InputError);
  experiment.shot.method = Method::continuous;
  CHECK(settled(experiment).method == Method::continuous);
}

TEST_CASE("spots that need more samples than are picked are refused") {
  Experiment experiment = open_experiment();
  experiment.shot.lattices[0].cells = Vec3{5000, 5000, 5000};
  experiment.shot.lattices[0].shape = Shape::round;
  CHECK_THROWS_AS(FullCulled::render(experiment), InputError);
}

TEST_CASE("without a number, noise is keyed by what is rendered") {
  Experiment experiment = open_experiment();
  experiment.shot.noise = Noise{.seed = 1};
  const auto first = settled(experiment).number;
  CHECK(settled(experiment).number == first);
  SECTION("the scan") { experiment.shot.scan.start_deg = 2; }
  SECTION("the beam") { experiment.shot.beam.fluence_per_m2 *= 2; }
  SECTION("the crystal") { experiment.shot.lattices[0].b_factor_A2 = 1; }
  SECTION("the amplitudes") { experiment.amplitudes = uniform_amplitudes(12, 101); }
  SECTION("the detector") { experiment.detector = Detector({centred_panel(50, 0.5, 61)}); }
  CHECK(settled(experiment).number != first);
  experiment.shot.number = 7;
  CHECK(settled(experiment).number == 7);
}

TEST_CASE("the beam is polarized, and read noise has an offset") {
  CHECK(Beam{}.kahn_factor == 0.998);
  Experiment experiment = open_experiment();
  experiment.shot.lattices.clear();
  experiment.shot.noise = Noise{.read_noise = 2};
  const std::vector<double> counts = FullCulled::render(experiment);
  CHECK(std::abs(std::reduce(counts.begin(), counts.end()) / 2500 - 14) < 0.15);
}

TEST_CASE("a domain's extreme sizes are those of its cells, in any orientation") {
  const Mat3 cell = diagonal(Vec3{10, 20, 30}) * rotation(unit(Vec3{3, 1, 2}), 1.1);
  const Crystal crystal{.a_A = cell.x, .b_A = cell.y, .c_A = cell.z, .cells = Vec3{70, 2, 5}};
  const auto [shortest, longest] = crystal.domain_extremes_A();
  CHECK(std::abs(shortest - 40) < 1e-6);
  CHECK(std::abs(longest - 700) < 1e-6);
}

} // namespace exabragg::test
