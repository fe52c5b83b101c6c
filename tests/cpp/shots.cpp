#include "tests/cpp/shots.hpp"

#include <random>

namespace exabragg::test {
namespace {

constexpr double degree = pi / 180;

class Dice {
public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  double between(double low, double high) {
    return std::uniform_real_distribution(low, high)(engine_);
  }
  double any_size(double low, double high) { return low * std::pow(high / low, between(0, 1)); }
  int whole(int low, int high) { return std::uniform_int_distribution(low, high)(engine_); }
  bool chance(double probability) { return between(0, 1) < probability; }
  Vec3 direction() {
    std::normal_distribution normal;
    return unit(Vec3{normal(engine_), normal(engine_), normal(engine_)});
  }
  Mat3 turn(double most_deg) {
    const Vec3 axis = direction();
    return rotation(axis, between(0, most_deg * degree));
  }

private:
  std::mt19937 engine_;
};

std::vector<Miller> indices_within(int reach) {
  std::vector<Miller> indices;
  for (int h = -reach; h <= reach; ++h) {
    for (int k = -reach; k <= reach; ++k) {
      for (int l = -reach; l <= reach; ++l) {
        indices.push_back({h, k, l});
      }
    }
  }
  return indices;
}

Background water() {
  return {{0.02, 0.08, 0.12, 0.16, 0.2, 0.3, 0.5}, {2.5, 2.7, 4.5, 8, 6.5, 4, 2.5}, 1e10};
}

Beam random_beam(Dice& dice) {
  Beam beam{.fluence_per_m2 = 1e24, .kahn_factor = dice.between(0, 1)};
  const double centre = dice.between(0.8, 2);
  const double width = dice.any_size(1e-4, 0.3);
  const int sources = dice.chance(0.1) ? 150 : dice.whole(1, 12);
  for (int source = 0; source < sources; ++source) {
    const bool first = source == 0;
    beam.wavelengths_A.push_back(first ? centre : centre * (1 + width * dice.between(-1, 1)));
    beam.weights.push_back(!first && dice.chance(0.1) ? 0 : dice.any_size(0.01, 1));
  }
  if (dice.chance(0.4)) {
    const double divergence = dice.any_size(0.001, 2);
    while (std::ssize(beam.directions) < sources) {
      beam.directions.push_back(dice.chance(0.6) ? beam.directions.back()
                                                 : dice.turn(divergence) * Vec3{0, 0, -1});
    }
  }
  return beam;
}

Crystal random_crystal(Dice& dice) {
  const Mat3 frame = dice.turn(180);
  const double edge = dice.any_size(8, 300);
  const auto axis = [&](Vec3 along) {
    const Vec3 skewed = along + 0.4 * dice.direction();
    return edge * dice.between(0.6, 1.4) * skewed;
  };
  Crystal crystal{.a_A = axis(frame.x), .b_A = axis(frame.y), .c_A = axis(frame.z)};
  crystal.shape = dice.chance(0.55) ? Shape::gauss : static_cast<Shape>(dice.whole(0, 3));
  const double cells = dice.any_size(1, 1000);
  const bool needle = dice.chance(0.2);
  const auto count = [&] {
    return needle ? dice.any_size(1, 1000) : std::max(1.0, cells * dice.between(0.5, 1));
  };
  if (crystal.shape != Shape::square && dice.chance(0.3)) {
    crystal.domain_size = {edge * Vec3{count(), count(), count()}, dice.turn(180)};
  } else {
    crystal.cells = {count(), count(), count()};
  }
  const double mosaic = dice.any_size(0.002, 2);
  for (int more = dice.chance(0.1) ? 40 : dice.whole(0, 5); more > 0; --more) {
    crystal.mosaic_rotations.push_back(dice.turn(mosaic));
    crystal.mosaic_rotations.back().x.y += dice.chance(0.05) ? 9e-4 : 0;
  }
  crystal.b_factor_A2 = dice.chance(0.2) ? dice.between(0, 5) : 0;
  if (dice.chance(0.1)) {
    crystal.diffuse = {.gamma_A = dice.any_size(5, 500) * Vec3{1, 0.6, 1.3},
                       .sigma_A = {0.2, 0.3, 0.25},
                       .stencil = dice.whole(0, 1),
                       .scale = dice.any_size(1, 1e4),
                       .operators = {identity, {{0, 1, 0}, {-1, 0, 0}, {0, 0, 1}}}};
  }
  return crystal;
}

struct Spot {
  Miller index;
  Vec3 direction;
};

/// Turns the crystal so that a reflection diffracts the first source at the first scan step.
Spot bring_into_diffraction(Dice& dice, Crystal& crystal, const Shot& shot) {
  const double k = 1 / shot.beam.wavelengths_A[0];
  const Vec3 beam = shot.beam.directions[0];
  const Vec3 wanted = crystal.cell() * (dice.between(0.1, 1.9) * k * dice.direction());
  const Vec3 index{std::trunc(wanted.x), std::trunc(wanted.y), std::trunc(wanted.z)};
  const Vec3 g = inverse(crystal.cell()) * index;
  const double sine = norm(g) / (2 * k);
  if (sine == 0 || sine >= 1) {
    return {{}, beam};
  }
  const Vec3 q = std::sqrt(1 - sine * sine) * unit(cross(beam, dice.direction())) - sine * beam;
  const Vec3 unscanned = q * shot.scan.rotation_at(0);
  const Mat3 turn = rotation(unit(cross(g, unscanned)), std::acos(dot(unit(g), unscanned)));
  for (Vec3* edge : {&crystal.a_A, &crystal.b_A, &crystal.c_A}) {
    *edge = turn * *edge;
  }
  return {index.as<int>(), beam + 2 * sine * q};
}

std::shared_ptr<const StructureFactors> random_amplitudes(Dice& dice, Miller centre,
                                                          std::size_t sources) {
  std::vector<Miller> indices;
  for (const Miller step : indices_within(dice.whole(1, 7))) {
    if (step == Miller{} || dice.chance(0.8)) {
      indices.push_back(centre + step);
    }
  }
  if (dice.chance(0.3)) {
    std::vector<std::complex<float>> parts(2 * indices.size());
    for (auto& part : parts) {
      part = std::polar(dice.any_size(1, 100), dice.between(0, 7));
    }
    const Dispersion edge{"X", {1000, 9000, 50000}, {{-1, 0.5}, {-8, 4}, {0, 2}}};
    return std::make_shared<StructureFactors>(indices, parts, std::vector{edge});
  }
  const std::size_t tables = dice.chance(0.5) ? 1 : sources;
  std::vector<double> amplitudes(tables * indices.size());
  std::ranges::generate(amplitudes, [&] { return dice.any_size(1, 1000); });
  return std::make_shared<StructureFactors>(indices, amplitudes, tables);
}

/// Its pixels range from a tenth of a spot to many reflections.
Panel panel_facing(Dice& dice, Vec3 direction, double spot_radians) {
  const double distance = dice.any_size(30, 300);
  const double pixel = distance * std::min(spot_radians * dice.any_size(0.1, 30), 0.1);
  const Vec3 normal = dice.turn(50) * direction;
  const Vec3 fast = unit(cross(normal, dice.direction()));
  const Vec3 slow = (dice.chance(0.5) ? 1.0 : -1.0) * cross(normal, fast) + 0.005 * fast;
  const std::array<std::int64_t, 2> size{dice.whole(12, 37), dice.whole(12, 21)};
  const Vec3 aim =
      pixel * ((dice.whole(1, 10) + 0.5) * fast + 0.8 * (dice.whole(1, 10) + 0.5) * slow);
  return {distance * direction - aim, fast, slow, {pixel, 0.8 * pixel}, size};
}

} // namespace

Panel centred_panel(std::int64_t side, double pixel_mm, double distance_mm) {
  const double half = static_cast<double>(side) * pixel_mm / 2;
  return {{-half, half, -distance_mm}, {1, 0, 0}, {0, -1, 0}, {pixel_mm, pixel_mm}, {side, side}};
}

std::shared_ptr<const StructureFactors> uniform_amplitudes(int reach, double amplitude) {
  const std::vector<Miller> indices = indices_within(reach);
  return std::make_shared<StructureFactors>(indices, std::vector(indices.size(), amplitude));
}

Experiment plain_experiment() {
  const Mat3 cell = diagonal(Vec3{40, 40, 40}) * rotation(unit(Vec3{1, 2, 3}), 0.7);
  return {Detector({centred_panel(50, 0.5, 60)}),
          uniform_amplitudes(12, 100),
          {.beam = {.wavelengths_A = {1.01, 0.99, 1}, .fluence_per_m2 = 1e24, .kahn_factor = 0},
           .lattices = {{.a_A = cell.x, .b_A = cell.y, .c_A = cell.z, .cells = Vec3{8, 7, 6}}},
           .backgrounds = {water()},
           .oversample = 1}};
}

Experiment random_experiment(unsigned seed) {
  Dice dice(seed);
  Shot shot{.beam = random_beam(dice)};
  if (dice.chance(0.4)) {
    shot.scan = {dice.direction(), dice.between(-180, 180), dice.any_size(0.001, 20),
                 dice.whole(1, 4)};
  }
  Crystal crystal = random_crystal(dice);
  const Spot spot = bring_into_diffraction(dice, crystal, shot);
  shot.lattices.push_back(crystal);
  if (dice.chance(0.1)) {
    shot.lattices.push_back(random_crystal(dice));
  }
  const double wavelength = shot.beam.wavelengths_A[0];
  const double domain_A = std::cbrt(crystal.cell_count() * crystal.cell_volume_A3());
  const Panel panel = panel_facing(dice, spot.direction, 0.3 * wavelength / domain_A);
  Sensor sensor;
  if (dice.chance(0.25)) {
    const double thickness = panel.pixel_size_mm[0] * dice.any_size(0.01, 5);
    sensor = {thickness, thickness * dice.any_size(0.05, 100), dice.whole(1, 3)};
  }
  shot.oversample = dice.chance(0.2) ? 2 : 1;
  if (const double q = norm(spot.direction - shot.beam.directions[0]) / wavelength;
      q > 0 && dice.chance(0.2)) {
    shot.d_min_A = 1 / (q + dice.between(0, 1) / domain_A);
  }
  return {Detector({panel}, sensor),
          random_amplitudes(dice, spot.index, shot.beam.wavelengths_A.size()), shot};
}

Experiment even_experiment(unsigned seed) {
  Experiment experiment = random_experiment(seed);
  Dice dice(~seed);
  Beam& beam = experiment.shot.beam;
  Crystal& crystal = experiment.shot.lattices[0];
  const MillerBox& box = experiment.amplitudes->box();
  const Miller middle = (0.5 * (box.low + box.high).as<double>()).as<int>();
  // From one channel to the next, a spot's line moves by a small share of its width, or by more.
  const double k = 1 / beam.wavelengths_A[0];
  const double spacing = std::min(k * dice.any_size(0.002, 0.6) /
                                      (norm(crystal.spot_metric() * middle.as<double>()) + 3),
                                  2e-3 * k);
  const int count = dice.whole(8, dice.chance(0.2) ? 140 : 40);
  const int lit = dice.whole(0, count - 1);
  beam.wavelengths_A.clear();
  beam.weights.clear();
  beam.directions.resize(1);
  for (int channel = 0; channel < count; ++channel) {
    beam.wavelengths_A.push_back(1 / (k + (channel - lit) * spacing));
    beam.weights.push_back(dice.any_size(0.01, 1));
  }
  experiment.amplitudes = random_amplitudes(dice, middle, count);
  return experiment;
}

std::vector<double> values_of(const Result& result) {
  if (result.type() == ValueType::int32) {
    const auto values = result.on_host<const std::int32_t>();
    return {values.begin(), values.end()};
  }
  if (result.type() == ValueType::float64) {
    const auto values = result.on_host<const double>();
    return {values.begin(), values.end()};
  }
  const auto values = result.on_host<const float>();
  return {values.begin(), values.end()};
}

} // namespace exabragg::test
