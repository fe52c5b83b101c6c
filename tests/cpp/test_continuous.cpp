// The continuous method against closed forms, and against photons that are traced one by one.
#include "simtbx/check/tracer.hpp"
#include "simtbx/physics/line_rule.hpp"
#include "simtbx/physics/pixel_share.hpp"
#include "tests/cpp/catch.hpp"
#include "tests/cpp/norms.hpp"
#include "tests/cpp/random_spots.hpp"

#include <random>

using namespace exabragg;
using namespace exabragg::test;

namespace {

double sum_of(const std::vector<double>& image) {
  return std::accumulate(image.begin(), image.end(), 0.0);
}

double below(double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }

/// The pixel's share, as a sum over thin columns, each of which is exact along y.
double share_by_columns(const physics::Patch<double>& patch, double dx, double dy) {
  constexpr int columns = 400;
  const double wide = std::sqrt(patch.xx);
  const double slope = patch.xy / patch.xx;
  const double high = std::sqrt(patch.yy - slope * patch.xy);
  double sum = 0;
  for (int i = 0; i < columns; ++i) {
    const double x = dx + (i + 0.5) / columns - 0.5;
    sum += (below((x + 0.5 / columns) / wide) - below((x - 0.5 / columns) / wide)) *
           (below((dy + 0.5 - slope * x) / high) - below((dy - 0.5 - slope * x) / high));
  }
  return sum;
}

void check_against_photons(unsigned seed, int photons) {
  CAPTURE(seed);
  const auto [experiment, index] = random_spot(seed);
  const std::vector<double> truth =
      detail::trace_photons(experiment.detector, experiment.shot, index, photons);
  const std::vector<double> image = FullCulled::render(experiment);
  CHECK(relative_error(image, truth) < 0.01);
  CHECK(sum_of(image) == Approx(sum_of(truth)).epsilon(0.003));
}

} // namespace

TEST_CASE("each rule has the mass, the variance and the blurred profile of its line") {
  for (const double length : {0.5, 1.3, 3.4, 5.4, 7.5, 10.2, 12.8, 16.2, 40.0, 333.0}) {
    CAPTURE(length);
    const physics::LineRule rule = physics::LineRule::of(length, length);
    const auto sum = [&](const auto& term) {
      double total = 0;
      for (int i = 0; i < rule.count(); ++i) {
        const auto node = rule.node(physics::line_nodes(), i / rule.order, i % rule.order);
        total += node.weight * term(node.mean, node.deviation * node.deviation);
      }
      return total;
    };
    CHECK(sum([](double, double) { return 1; }) == Approx(1).epsilon(1e-6));
    CHECK(sum([](double mean, double variance) { return mean * mean + variance; }) ==
          Approx(1 / 12.).epsilon(1e-5));
    for (int i = 0; i < 70; ++i) {
      const double x = i * (0.5 + 2 / length) / 70;
      const double density = sum([&](double mean, double variance) {
        const double all = variance + 1 / (length * length);
        return std::exp(-std::pow(x - mean, 2) / (2 * all)) / std::sqrt(2 * pi * all);
      });
      CHECK(density == Approx(below((x + 0.5) * length) - below((x - 0.5) * length))
                           .margin(0.003 * (2 * below(length / 2) - 1)));
    }
  }
}

TEST_CASE("a rule that may not be fine enough is flat without any blur") {
  const physics::LineRule rule = physics::LineRule::of(1e6, 1e6).at_most(5);
  REQUIRE(rule.segments == 5);
  for (int step = -30; step <= 30; ++step) {
    double density = 0;
    for (int i = 0; i < rule.count(); ++i) {
      const auto node = rule.node(physics::line_nodes(), i / rule.order, i % rule.order);
      density += node.weight *
                 std::exp(-std::pow((0.013 * step - node.mean) / node.deviation, 2) / 2) /
                 (node.deviation * std::sqrt(2 * pi));
    }
    CHECK(density == Approx(1).margin(0.001));
  }
}

TEST_CASE("a pixel's share of a Gaussian is its integral") {
  std::mt19937 engine(GENERATE(1, 2));
  const auto between = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(engine);
  };
  const auto random_patch = [&](double narrowest) {
    const double shorter2 = std::pow(narrowest, 2);
    const double extra2 = std::pow(std::exp(between(-3, 0.5)), 2);
    const double angle = between(0, pi);
    return physics::Patch<double>{1,
                                  0,
                                  0,
                                  shorter2 + extra2 * std::pow(std::cos(angle), 2),
                                  extra2 * std::cos(angle) * std::sin(angle),
                                  shorter2 + extra2 * std::pow(std::sin(angle), 2)};
  };
  const auto error_of = [&](const physics::Patch<double>& patch, const auto& share_at) {
    const double x = between(-0.5, 0.5);
    const double y = between(-0.5, 0.5);
    std::vector<double> shares;
    std::vector<double> truth;
    for (int row = -2; row <= 2; ++row) {
      for (int column = -2; column <= 2; ++column) {
        shares.push_back(share_at(x + column, y + row));
        truth.push_back(share_by_columns(patch, x + column, y + row));
      }
    }
    return relative_error(shares, truth);
  };
  const auto wide_error = [&]<class Share>(std::type_identity<Share>) {
    const physics::Patch<double> patch = random_patch(Share::narrowest);
    const Share share(Share::shape_of(patch));
    return error_of(patch, [&](double dx, double dy) { return share.at(dx, dy); });
  };
  for (int trial = 0; trial < 20; ++trial) {
    CAPTURE(trial);
    CHECK(wide_error(std::type_identity<physics::WideShare<1, double>>{}) < 0.003);
    CHECK(wide_error(std::type_identity<physics::WideShare<2, double>>{}) < 0.003);
    CHECK(wide_error(std::type_identity<physics::WideShare<3, double>>{}) < 0.003);
    const physics::Patch<double> patch = random_patch(between(0.02, 0.25));
    const physics::SharpShare<double> sharp(physics::SharpShare<double>::shape_of(patch));
    CHECK(error_of(patch, [&](double dx, double dy) {
            return sharp.is_slim() ? sharp.from_line(dx, dy) : sharp.from_round(dx, dy);
          }) < 0.0005);
  }
}

TEST_CASE("random spots are within the bound of photons that are traced one by one") {
  for (unsigned seed = 0; seed < 6; ++seed) {
    check_against_photons(seed, 1 << 19);
  }
}

TEST_CASE("many more random spots are within that bound", "[.survey]") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    check_against_photons(seed, 1 << 24);
  }
}

TEST_CASE("a reflection's frames add up to Darwin's formula, however it is sliced") {
  constexpr double degree = pi / 180;
  constexpr double wavelength_A = 1.2;
  const double size_A = GENERATE(500.0, 3000.0, 1e5);
  const double spread_deg = GENERATE(0.0, 0.03, 0.3);
  const MosaicLaw law = size_A == 3000 ? MosaicLaw::uniform_axis : MosaicLaw::normal;
  const Vec3 beam{0, 0, -1};
  const Vec3 ray = unit(Vec3{0.3, 0.6, -1});
  const Vec3 g = (1 / wavelength_A) * (ray - beam);
  const Vec3 second = unit(cross(g, beam));
  const Mat3 cell = transpose(
      inverse(Mat3{(1 / 20.) * g, (1 / 50.) * second, (1 / 60.) * cross(unit(g), second)}));
  Crystal crystal{.a_A = cell.x, .b_A = cell.y, .c_A = cell.z};
  crystal.domain_size = {{size_A, size_A, size_A}, identity};
  crystal.mosaic = {{spread_deg, spread_deg, spread_deg}, identity, law};
  Panel panel = centred_panel(64, 0.5, 100);
  panel.origin_mm = panel.origin_mm + Vec3{30, 60, 0};
  const Miller index{20, 0, 0};
  Simulator<FullDetector> simulator(
      Detector({panel}),
      std::make_shared<StructureFactors>(std::span(&index, 1), std::array{7.0}, 1), Mode::culled);

  const double lorentz = 1 / std::abs(cross(beam, ray).x);
  const double polarization = (1 + std::pow(dot(beam, ray), 2)) / 2;
  const double darwin = electron_radius_squared_m2 * 1e24 * std::pow(wavelength_A * size_A, 3) *
                        std::pow(7 / determinant(cell), 2) * lorentz * polarization;
  const double shape = std::pow(0.63 * pi / 2, 1.5);
  const double reach_deg = 6 * spread_deg + 3 / (size_A * norm(g)) / degree;
  for (const double width_deg : {reach_deg / 17, reach_deg / 2.3, 2.0, 5.0}) {
    CAPTURE(size_A, spread_deg, width_deg);
    Shot shot{.beam = {.wavelengths_A = {wavelength_A}, .fluence_per_m2 = 1e24, .kahn_factor = 0},
              .lattices = {crystal},
              .method = Method::continuous};
    double sum = 0;
    for (int frame = 0; frame * width_deg < 2 * reach_deg; ++frame) {
      shot.scan = {{1, 0, 0}, frame * width_deg - reach_deg, width_deg};
      sum += sum_of(values_of(simulator.render(shot))) * width_deg * degree;
    }
    CHECK(sum / (darwin * shape) == Approx(1).epsilon(0.005));
  }
}

TEST_CASE("the continuous method has the same bits under every policy, and two modes that agree") {
  for (unsigned seed = 100; seed < 120; ++seed) {
    CAPTURE(seed);
    const Experiment experiment = random_spot(seed).experiment;
    const std::vector<double> full = FullCulled::render(experiment);
    CHECK((RectangleCulled::render(experiment) == full));
    CHECK(relative_error(full, FullExact::render(experiment)) < 1e-4);

    std::vector<std::int64_t> pixels(full.size());
    std::iota(pixels.begin(), pixels.end(), 0);
    std::ranges::shuffle(pixels, std::mt19937(seed));
    pixels.resize(pixels.size() / 3);
    std::vector<double> expected;
    expected.reserve(pixels.size());
    for (const std::int64_t pixel : pixels) {
      expected.push_back(full[static_cast<std::size_t>(pixel)]);
    }
    Simulator<Whitelist> listed(experiment.detector, experiment.amplitudes, Mode::culled, pixels);
    CHECK((values_of(listed.render(experiment.shot)) == expected));
  }
}
