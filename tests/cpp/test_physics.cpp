// The small functions on the host, and rendered pixels against closed forms.
#include "simtbx/model/search.hpp"
#include "simtbx/physics/ray.hpp"
#include "simtbx/physics/spot.hpp"
#include "tests/cpp/catch.hpp"
#include "tests/cpp/shots.hpp"

using namespace exabragg;
using namespace exabragg::test;

namespace {

constexpr double fluence = 1e24;
constexpr double photons_per_electron2 = 7.94079248018965e-30 * fluence;

/// One pixel of 0.1 mm, 100 mm away at a right angle to the beam, along +x. With λ = 1 Å, a cubic
/// cell of 10 Å has (10, 0, 10) there.
Experiment right_angle(double edge_A = 10) {
  const Panel panel{{100, -0.05, -0.05}, {0, 1, 0}, {0, 0, 1}, {0.1, 0.1}, {1, 1}};
  return {
      Detector({panel}),
      uniform_amplitudes(11, 7),
      {.beam = {.wavelengths_A = {1}, .fluence_per_m2 = fluence, .kahn_factor = 0},
       .lattices =
           {{.a_A = {edge_A, 0, 0}, .b_A = {0, 10, 0}, .c_A = {0, 0, 10}, .cells = Vec3{5, 4, 3}}},
       .oversample = 1}};
}

/// r_e² Φ Ω P, for that pixel and an unpolarized beam.
constexpr double per_electron2 = photons_per_electron2 * 1e-6 * 0.5;

} // namespace

TEST_CASE("a search finds the last that holds, and looks at nothing beyond its range") {
  for (const int count : {1, 2, 3, 7, 8, 9, 63, 64, 65, 1000, std::numeric_limits<int>::max()}) {
    for (int step = 0; step < std::min(count, 70); ++step) {
      for (const int last : {step, count / 2, count - 1 - step}) {
        CAPTURE(count, last);
        bool within = true;
        const auto holds = [&](int i) {
          within = within && i >= 0 && i < count;
          return i <= last;
        };
        CHECK((last_where(count, holds) == last && last_where<8>(count, holds) == last && within));
      }
    }
  }
  CHECK(last_where<8>(100, [](int /*i*/) { return false; }) == 0);
}

TEST_CASE("the float32 functions agree with the library's") {
  for (int i = 0; i <= 1000; ++i) {
    const float x = static_cast<float>(i) / 1000;
    CAPTURE(x);
    const auto agrees = [](auto function, float at, double tolerance) {
      return function(at) == Approx(function(double{at})).epsilon(tolerance);
    };
    CHECK(agrees([](auto at) { return physics::power_of_two(at); }, -120 * x, 2.5e-7));
    CHECK(agrees([](auto at) { return physics::loss(at); }, 2 * x * x * x, 6e-7));
    CHECK(agrees([](auto at) { return physics::sinc_pi(at); }, x - 0.5F, 2e-7));
    CHECK(physics::cos_pi(x - 0.5F) == Approx(std::cos(pi * (x - 0.5F))).margin(2e-7));
    CHECK(agrees([](auto at) { return physics::power_of_two(at); }, 20 * x, 2.5e-7));
    const Vector<float> cells{30, 7.5F, 2};
    const Vector<float> offset{0.5F * x * x * x, 0.1F * (x - 0.5F), x - 0.5F};
    CHECK(physics::square_profile(cells, offset) ==
          Approx(physics::square_profile(cells.as<double>(), offset.as<double>())).margin(1e-6));
    CHECK(physics::round_profile(9 * x * x) ==
          Approx(physics::round_profile(double{9 * x * x})).margin(1e-6));
  }
}

TEMPLATE_LIST_TEST_CASE("each shape has its closed form", "", Variants) {
  const double offset = GENERATE(0.0, 0.01, 0.11, -0.3);
  const double rho = 5 * std::abs(offset);
  const double t = pi * rho;
  const auto profile = [&](Shape shape) {
    Experiment experiment = right_angle(10 + offset);
    experiment.shot.lattices[0].shape = shape;
    return std::sqrt(TestType::render(experiment)[0] / per_electron2) / (7 * 60);
  };
  const auto near = [](double value) {
    return Approx(std::abs(value)).epsilon(TestType::tolerance);
  };
  CHECK(profile(Shape::gauss) == near(std::exp(-rho * rho / 0.63)));
  CHECK(profile(Shape::tophat) == near(rho < 0.63 ? 1 : 0));
  CHECK(profile(Shape::square) == near(t == 0 ? 1 : std::sin(t) / std::sin(t / 5) / 5));
  CHECK(profile(Shape::round) ==
        near(std::sqrt(pi / 6) * (t == 0 ? 1 : 3 * (std::sin(t) - t * std::cos(t)) / (t * t * t))));
}

TEMPLATE_LIST_TEST_CASE("factors on a spot have their closed forms", "", Variants) {
  Experiment experiment = right_angle();
  Shot& shot = experiment.shot;
  double factor = 1;
  SECTION("polarization across the ray") {
    shot.beam.kahn_factor = 0.8;
    shot.beam.polarization_axis = {0, 2, 1};
    factor = 1.8;
  }
  SECTION("polarization along the ray") {
    shot.beam.kahn_factor = 0.8;
    factor = 0.2;
  }
  SECTION("a sensor's layers add up") {
    experiment.detector = Detector(experiment.detector.panels(), {2e-10, 1e-9, 7});
    factor = 1 - std::exp(-0.2);
  }
  SECTION("an overall B") {
    shot.lattices[0].b_factor_A2 = 3;
    factor = std::exp(-3.0);
  }
  SECTION("lattices add") {
    shot.lattices.push_back(shot.lattices[0]);
    shot.lattices[1].shape = Shape::tophat;
    shot.lattices[1].scale = 2;
    factor = 3;
  }
  SECTION("the resolution limit is sharp") {
    factor = GENERATE(0, 1);
    shot.d_min_A = std::sqrt(0.5) * (factor == 0 ? 1 + 1e-12 : 1 - 1e-12);
  }
  SECTION("a beamstop's arm shades one side") {
    factor = GENERATE(0, 1);
    shot.beamstop = {{10, 0, -10}, 1, 0.1, {0, 0, factor == 0 ? 1.0 : -1.0}};
  }
  CHECK(TestType::render(experiment)[0] ==
        Approx(factor * per_electron2 * std::pow(7 * 60, 2)).epsilon(TestType::tolerance));
}

TEMPLATE_LIST_TEST_CASE("halfway between two reflections, the lower counts", "", Variants) {
  Experiment experiment = right_angle(10.5);
  experiment.shot.lattices[0].cells = {1, 1, 1};
  experiment.amplitudes = std::make_shared<StructureFactors>(
      std::vector<Miller>{{10, 0, 10}, {11, 0, 10}}, std::vector{2.0, 30.0});
  const Panel panel{{128, -0.5, -0.5}, {0, 1, 0}, {0, 0, 1}, {1, 1}, {1, 1}};
  experiment.detector = Detector({panel});
  CHECK(TestType::render(experiment)[0] ==
        Approx(photons_per_electron2 / (128 * 128) * 0.5 * 4 * std::exp(-0.5 / 0.63))
            .epsilon(TestType::tolerance));
}

TEMPLATE_LIST_TEST_CASE("the background follows a cubic, and is level beyond it", "", Variants) {
  const auto cubic = [](double x) { return 3 + x * (2 - x * (4 - 5 * x)); };
  const double wavelength = GENERATE(1.0, 0.1, 100.0);
  Experiment experiment = right_angle();
  experiment.shot.beam.wavelengths_A = {wavelength};
  experiment.shot.lattices.clear();
  Background curve{.stol_per_A = {0.1, 0.35, 0.6, 0.8, 1.3}, .molecules = 1e9};
  std::ranges::transform(curve.stol_per_A, std::back_inserter(curve.amplitudes), cubic);
  experiment.shot.backgrounds = {curve, curve};
  const double amplitude = cubic(std::clamp(std::sqrt(0.5) / wavelength, 0.1, 1.3));
  CHECK(TestType::render(experiment)[0] ==
        Approx(per_electron2 * 2e9 * amplitude * amplitude).epsilon(TestType::tolerance));
}
