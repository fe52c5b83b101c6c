// The default mode against the exact mode, in seeded random experiments.
#include "tests/cpp/catch.hpp"
#include "tests/cpp/shots.hpp"

#include <cstdlib>

using namespace exabragg;
using namespace exabragg::test;

namespace {

double length(const std::vector<double>& image) {
  return std::sqrt(std::inner_product(image.begin(), image.end(), image.begin(), 0.0));
}

double distance(std::vector<double> image, const std::vector<double>& other) {
  std::ranges::transform(image, other, image.begin(), std::minus());
  return length(image);
}

/// The image with L = N: that of a tophat from a domain so small that it fills every cell.
std::vector<double> with_flat_spots(Experiment experiment) {
  for (Crystal& crystal : experiment.shot.lattices) {
    const double cells = crystal.cell_count();
    crystal.cells.reset();
    crystal.domain_size = {{1, 1, 1}};
    crystal.shape = Shape::tophat;
    crystal.diffuse.reset();
    crystal.scale *= std::pow(cells / crystal.cell_count(), 2);
  }
  return FullExact::render(experiment);
}

unsigned experiment_count() {
  const char* chosen = std::getenv("EXABRAGG_RANDOM_EXPERIMENTS");
  return chosen == nullptr ? 400 : static_cast<unsigned>(std::stoul(chosen));
}

/// Half as many again have even channels.
Experiment any_experiment(unsigned seed) {
  return seed < experiment_count() ? random_experiment(seed) : even_experiment(seed);
}

} // namespace

TEST_CASE("the default mode is within its error bound of the exact mode") {
  unsigned lit = 0;
  for (unsigned seed = 0; seed < experiment_count() * 3 / 2; ++seed) {
    CAPTURE(seed);
    const Experiment experiment = any_experiment(seed);
    const std::vector<double> exact = FullExact::render(experiment);
    const double of_spots = 1e-5 * length(exact);
    const double of_tails = 1e-7 * length(with_flat_spots(experiment));
    CHECK(distance(FullCulled::render(experiment), exact) <= of_spots + of_tails);
    lit += of_spots > of_tails / 10 ? 1 : 0;
  }
  CHECK(lit > experiment_count());
}

TEST_CASE("culling depends on neither the tiles nor the lanes") {
  for (unsigned seed = 0; seed < experiment_count() * 3 / 2; ++seed) {
    CAPTURE(seed);
    const Experiment experiment = any_experiment(seed);
    const std::vector<double> full = FullCulled::render(experiment);
    CHECK((ListCulled::render(experiment) == full));
    CHECK((RectangleCulled::render(experiment) == full));
  }
}

TEST_CASE("the tabulated background follows sharp curves in every pixel") {
  Experiment experiment = plain_experiment();
  experiment.shot.lattices.clear();
  Background& curve = experiment.shot.backgrounds[0];
  const double width = GENERATE(1e-2, 1e-3, 1e-5);
  curve.stol_per_A = {0.05, 0.08 - width, 0.08, 0.08 + width, 0.12};
  curve.amplitudes = {2, 0, 30, 1, 5};
  Beam& beam = experiment.shot.beam;
  beam.wavelengths_A = {1, 1.001, 1.2, 1, 1.001, 1.2, 0.9};
  beam.weights = {1, 2, 3, 2, 4, 6, 1};
  beam.directions.assign(3, {0, 0, -1});
  beam.directions.insert(beam.directions.end(), 3, {0.05, 0, -1});
  beam.directions.push_back({0, 0.01, -1});
  const std::vector<double> exact = FullExact::render(experiment);
  const std::vector<double> tabulated = FullCulled::render(experiment);
  for (std::size_t i = 0; i < exact.size(); ++i) {
    REQUIRE(tabulated[i] == Approx(exact[i]).epsilon(6e-6));
  }
}
