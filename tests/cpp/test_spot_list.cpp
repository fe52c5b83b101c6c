#include "simtbx/model/limits.hpp"
#include "tests/cpp/allocation_log.hpp"
#include "tests/cpp/catch.hpp"
#include "tests/cpp/shots.hpp"

#include <algorithm>

using namespace exabragg;
using namespace exabragg::test;

namespace {

/// A still of a cubic cell, whose spots are arcs that overlap.
Experiment arcs(std::int64_t side, double cell_A, double mosaic_deg, MosaicLaw law) {
  const Mat3 turn = rotation(unit(Vec3{1, 2, 3}), 0.7);
  Crystal crystal{.a_A = cell_A * turn.x, .b_A = cell_A * turn.y, .c_A = cell_A * turn.z};
  crystal.domain_size = {{2000, 2000, 2000}, identity};
  crystal.mosaic = {{mosaic_deg, mosaic_deg, mosaic_deg}, identity, law};
  return {Detector({centred_panel(side, 0.1, 100)}),
          uniform_amplitudes(30, 100),
          {.beam = {.wavelengths_A = {1.0, 1.002}, .fluence_per_m2 = 1e24},
           .lattices = {crystal},
           .method = Method::continuous}};
}

/// The pixels of the boxes of 10 x 10 that have the most photons.
std::vector<std::int64_t> brightest_boxes(const std::vector<double>& image, std::int64_t side,
                                          std::size_t count) {
  const auto pixel = [&](std::int64_t box, std::int64_t i) {
    return (box / (side / 10) * 10 + i / 10) * side + box % (side / 10) * 10 + i % 10;
  };
  std::vector<std::pair<double, std::int64_t>> boxes;
  boxes.reserve(static_cast<std::size_t>(side * side / 100));
  for (std::int64_t box = 0; box < side * side / 100; ++box) {
    boxes.emplace_back(-image[static_cast<std::size_t>(pixel(box, 55))], box);
  }
  std::ranges::sort(boxes);
  std::vector<std::int64_t> pixels;
  for (const auto& box : std::span(boxes).first(count)) {
    for (std::int64_t i = 0; i < 100; ++i) {
      pixels.push_back(pixel(box.second, i));
    }
  }
  return pixels;
}

} // namespace

TEMPLATE_TEST_CASE("7,600 pixels hold under 1 MB with their spots, and have the image's bits", "",
                   FullCulled, FullExact) {
  constexpr std::int64_t side = 600;
  const MosaicLaw law = GENERATE(MosaicLaw::normal, MosaicLaw::uniform_axis);
  const Experiment experiment = arcs(side, 100, 0.5, law);
  const std::vector<double> image = TestType::render(experiment);
  const std::vector<std::int64_t> pixels = brightest_boxes(image, side, 76);
  std::vector<double> expected;
  expected.reserve(pixels.size());
  for (const std::int64_t pixel : pixels) {
    expected.push_back(image[static_cast<std::size_t>(pixel)]);
  }
  REQUIRE(std::ranges::count(expected, 0.0) < 3800);

  const std::size_t before = device::allocated_bytes();
  Simulator<Whitelist> simulator(experiment.detector, experiment.amplitudes, TestType::mode,
                                 pixels);
  const std::size_t amplitudes = device::is_gpu() ? experiment.amplitudes->size_bytes() : 0;
  // The second shot starts from the pieces that the first has found to fit.
  for (int shot = 0; shot < 2; ++shot) {
    CHECK((values_of(simulator.render(experiment.shot)) == expected));
    CHECK(device::allocated_bytes() - before - amplitudes < 1'000'000);
  }
}

TEST_CASE("a list that is made in pieces gives each shot of a batch its own bits") {
  const Experiment heavy = arcs(96, 150, 1, MosaicLaw::uniform_axis);
  const Experiment light = arcs(96, 40, 0.01, MosaicLaw::normal);
  Shot dark = light.shot;
  dark.lattices.clear();
  const std::vector<Shot> shots{light.shot, heavy.shot, dark, light.shot, heavy.shot};
  auto simulator = FullCulled::simulator(heavy);
  const Result batch = simulator.queue(shots);
  for (std::size_t i = 0; i < shots.size(); ++i) {
    CAPTURE(i);
    const std::vector<double> alone =
        RectangleCulled::render({heavy.detector, heavy.amplitudes, shots[i]});
    CHECK((std::ranges::max(alone) > 0) == !shots[i].lattices.empty());
    CHECK((values_of(batch.rows(i, 1)) == alone));
  }
}

TEMPLATE_TEST_CASE("a pixel's photons do not depend on where its panel begins", "", FullCulled,
                   FullExact) {
  constexpr std::int64_t side = 192;
  // The panel gains so many columns and rows before its first. Spots may lie in those it loses.
  const auto [columns, rows] = GENERATE(table<std::int64_t, std::int64_t>(
      {{-37, -53}, {limits::panel_side - side, 3}, {5, limits::panel_side - side}}));
  CAPTURE(columns, rows);
  const Experiment experiment = arcs(side, 300, 1, MosaicLaw::normal);
  const std::vector<double> image = TestType::render(experiment);

  Panel panel = experiment.detector.panels()[0];
  panel.origin_mm = panel.origin_mm - 0.1 * (static_cast<double>(columns) * panel.fast_axis +
                                             static_cast<double>(rows) * panel.slow_axis);
  panel.size = {side + columns, side + rows};
  std::vector<std::int64_t> pixels;
  std::vector<double> expected;
  for (std::int64_t slow = std::max(-rows, std::int64_t{0}); slow < side; ++slow) {
    for (std::int64_t fast = std::max(-columns, std::int64_t{0}); fast < side; ++fast) {
      pixels.push_back((slow + rows) * panel.size[0] + fast + columns);
      expected.push_back(image[static_cast<std::size_t>(slow * side + fast)]);
    }
  }
  Simulator<Whitelist> simulator(Detector({panel}), experiment.amplitudes, TestType::mode, pixels);
  const std::vector<double> found = values_of(simulator.render(experiment.shot));
  double worst = 0;
  for (std::size_t i = 0; i < found.size(); ++i) {
    worst = std::max(worst, std::abs(found[i] - expected[i]));
  }
  CHECK(worst < 1e-5 * std::ranges::max(expected));
}

TEMPLATE_LIST_TEST_CASE("a warm shot of the continuous method allocates no view", "", Variants) {
  const Experiment experiment = arcs(64, 60, 0.1, MosaicLaw::normal);
  auto simulator = TestType::simulator(experiment);
  const std::vector<double> first = values_of(simulator.render(experiment.shot));
  const AllocationLog log;
  CHECK(values_of(simulator.render(experiment.shot)) == first);
  CHECK(log.views.empty());
}
