#include "simtbx/fit/fit.hpp"
#include "tests/cpp/catch.hpp"
#include "tests/cpp/shots.hpp"

using namespace exabragg;
using namespace exabragg::test;

TEST_CASE("a fit has the simulator's images, and Poisson's gradient by scale") {
  Experiment experiment = plain_experiment();
  experiment.shot.backgrounds.clear();
  const std::vector<double> image = ListCulled::render(experiment);
  std::vector<std::int64_t> pixels(image.size());
  std::iota(pixels.begin(), pixels.end(), 0);
  const std::vector<float> doubled = [&] {
    std::vector<float> photons(image.size());
    std::ranges::transform(image, photons.begin(), [](double value) {
      return value > 0.01 ? static_cast<float>(2 * value) : std::nanf("");
    });
    return photons;
  }();
  const std::vector<std::int32_t> boxes(image.size());
  const std::vector observations{fit::Observation{experiment.shot, pixels, doubled, boxes}};
  fit::Fit fitted(experiment.detector, experiment.amplitudes, observations, {.planes = false});

  const std::vector start{fit::LatticeVariables{experiment.shot.lattices[0].cell(), {}, {}, 0, 0}};
  CHECK(values_of(fitted.images({.shots = start})) == image);

  // With x = 2m, the loss is (2 ln 2 - 1) Σ m and its slope by log scale is -Σ m.
  double counted = 0;
  for (const float photons : doubled) {
    counted += std::isnan(photons) ? 0 : photons / 2;
  }
  REQUIRE(counted > 1);
  std::vector<fit::LatticeVariables> gradient(1);
  const double loss = fitted.loss({.shots = start}, {.shots = gradient});
  CHECK(std::abs(loss / counted - (2 * std::log(2) - 1)) < 1e-9);
  CHECK(std::abs(gradient[0].log_scale / counted + 1) < 1e-5);
  CHECK_THROWS_AS(fitted.loss({}), InputError);
}
