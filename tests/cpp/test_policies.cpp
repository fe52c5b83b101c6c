#include "simtbx/model/error.hpp"
#include "tests/cpp/allocation_log.hpp"
#include "tests/cpp/catch.hpp"
#include "tests/cpp/shots.hpp"

#include <numeric>
#include <random>

using namespace exabragg;
using namespace exabragg::test;

static_assert(MemoryPolicy<FullDetector> && MemoryPolicy<Whitelist> && MemoryPolicy<Rectangle>);
static_assert(!MemoryPolicy<Detector>);

TEMPLATE_TEST_CASE("a shuffled whitelist with repeats has the full image's bits", "", FullCulled,
                   FullExact) {
  for (unsigned seed = 1000; seed < 1060; ++seed) {
    CAPTURE(seed);
    Experiment experiment = random_experiment(seed);
    experiment.detector = Detector({centred_panel(19, 2, 40), experiment.detector.panels()[0]},
                                   experiment.detector.sensor());
    if (seed % 3 == 0) {
      experiment.shot.backgrounds = plain_experiment().shot.backgrounds;
    }
    const std::vector<double> full = TestType::render(experiment);

    std::mt19937 engine(seed);
    std::uniform_int_distribution<std::int64_t> any_pixel(0, std::ssize(full) - 1);
    std::vector<std::int64_t> pixels(std::size_t{1} << seed % 11);
    std::vector<double> expected;
    for (std::int64_t& pixel : pixels) {
      pixel = any_pixel(engine);
      expected.push_back(full[static_cast<std::size_t>(pixel)]);
    }
    Simulator<Whitelist> listed(experiment.detector, experiment.amplitudes, TestType::mode, pixels);
    CHECK((values_of(listed.render(experiment.shot)) == expected));
  }
}

TEST_CASE("a few whole tiles among many small ones have the full image's bits") {
  // With so many tiles, fewer of a GPU's workers share each.
  constexpr std::int64_t side = 1600;
  Experiment experiment = plain_experiment();
  experiment.detector = Detector({centred_panel(side, 0.03, 100)});
  experiment.shot.backgrounds = {};
  const std::vector<double> full = FullCulled::render(experiment);
  const std::int64_t brightest = std::ranges::max_element(full) - full.begin();
  for (const std::int64_t step : {16, 24, 32}) {
    CAPTURE(step);
    std::vector<std::int64_t> pixels;
    std::vector<double> expected;
    for (std::int64_t pixel = 0; pixel < side * side; ++pixel) {
      const std::int64_t fast = pixel % side;
      const std::int64_t slow = pixel / side;
      if ((fast % step == 0 && slow % step == 0) ||
          std::max(std::abs(fast - brightest % side), std::abs(slow - brightest / side)) < 20) {
        pixels.push_back(pixel);
        expected.push_back(full[static_cast<std::size_t>(pixel)]);
      }
    }
    REQUIRE(std::ranges::count_if(expected, [](double value) { return value > 0; }) > 1000);
    Simulator<Whitelist> listed(experiment.detector, experiment.amplitudes, Mode::culled, pixels);
    CHECK((values_of(listed.render(experiment.shot)) == expected));
  }
}

TEMPLATE_TEST_CASE("a third policy renders its rectangle", "", FullCulled, FullExact) {
  const Experiment experiment = plain_experiment();
  const std::vector<double> full = TestType::render(experiment);
  Simulator<Rectangle> simulator(experiment.detector, experiment.amplitudes, TestType::mode,
                                 PixelBox{0, 7, 48, 20, 23});
  const std::vector<double> part = values_of(simulator.render(experiment.shot));
  REQUIRE(part.size() == 123);
  for (std::size_t i = 0; i < part.size(); ++i) {
    CHECK(part[i] == full[(20 + i / 41) * 50 + 7 + i % 41]);
  }
}

TEMPLATE_TEST_CASE("every policy takes its own pixels of a background image", "", FullCulled,
                   FullExact) {
  const Detector detector = plain_experiment().detector;
  std::vector<float> photons(2500);
  std::iota(photons.begin(), photons.end(), 0.0F);
  const Shot shot{
      .beam = plain_experiment().shot.beam,
      .backgrounds = {{.image = std::make_shared<BackgroundImage>(photons), .scale = 2}}};
  const auto render = [&](auto simulator) { return values_of(simulator.render(shot)); };
  CHECK(render(Simulator<FullDetector>(detector, nullptr, TestType::mode))[1234] == 2468);
  CHECK(
      render(Simulator<Rectangle>(detector, nullptr, TestType::mode, PixelBox{0, 7, 9, 20, 22})) ==
      std::vector<double>{2014, 2016, 2114, 2116});
  AllocationLog log;
  const std::vector<std::int64_t> pixels{2499, 3, 3, 0};
  CHECK(render(Simulator<Whitelist>(detector, nullptr, TestType::mode, pixels)) ==
        std::vector<double>{4998, 6, 6, 0});
  CHECK(log.views["exabragg::background image"] == pixels.size() * sizeof(float));
}

TEMPLATE_TEST_CASE("a whitelist may be empty, but not out of range", "", ListCulled, ListExact) {
  const Experiment experiment = plain_experiment();
  const auto render = [&](const std::vector<std::int64_t>& pixels) {
    return Simulator<Whitelist>(experiment.detector, experiment.amplitudes, TestType::mode, pixels)
        .render(experiment.shot);
  };
  CHECK(values_of(render({})).empty());
  CHECK(render({2499}).size() == 1);
  CHECK_THROWS_AS(render({2500}), InputError);
  CHECK_THROWS_AS(render({0, -1}), InputError);
}

TEST_CASE("a pixel past 2^32 has its own value") {
  Experiment experiment = plain_experiment();
  const std::int64_t side = 1 << 17;
  Panel corner = centred_panel(side, 1.0 / 1024, 100);
  const Detector huge({corner});
  corner.origin_mm = corner.origin_mm + (side - 1.0) / 1024 * (corner.fast_axis + corner.slow_axis);
  corner.size = {1, 1};
  experiment.detector = Detector({corner});
  Simulator<Whitelist> last(huge, experiment.amplitudes, Mode::exact, std::vector{side * side - 1});
  CHECK(values_of(last.render(experiment.shot)) == FullExact::render(experiment));
}
