#include "tests/cpp/random_spots.hpp"

#include <random>

namespace exabragg::test {
namespace {

constexpr double degree = pi / 180;

Vec3 turned(Vec3 v, Vec3 turn) { return norm(turn) > 0 ? rotation(unit(turn), norm(turn)) * v : v; }

class Chance {
public:
  explicit Chance(unsigned seed) : engine_(seed) {}

  double between(double low, double high) {
    return std::lerp(low, high, std::ldexp(static_cast<double>(engine_() >> 11), -53));
  }
  double scaled(double low, double high) { return low * std::pow(high / low, between(0, 1)); }
  bool one_in(double count) { return between(0, count) < 1; }
  Vec3 direction() { return unit(Vec3{between(-1, 1), between(-1, 1), between(-1, 1)}); }
  Mat3 turn() {
    const Vec3 axis = direction();
    return rotation(axis, between(0, 2 * pi));
  }
  /// One value three times or, now and then, three that differ by up to a factor of 4.
  Vec3 three(double largest, bool may_differ) {
    return may_differ && one_in(3) ? largest * Vec3{1, scaled(0.25, 1), scaled(0.25, 1)}
                                   : Vec3{largest, largest, largest};
  }

private:
  std::mt19937_64 engine_;
};

Beam random_beam(Chance& chance, double k) {
  Beam beam{.fluence_per_m2 = 1e24, .kahn_factor = chance.between(0, 1)};
  const int sources = chance.one_in(2) ? 1 : static_cast<int>(chance.between(2, 9));
  const bool lines = sources < 4;
  const double width = eV_times_A * k * chance.scaled(1e-5, lines ? 3e-4 : 4e-3);
  double total = 0;
  for (int i = 0; i < sources; ++i) {
    const double energy = eV_times_A * k + (i - 0.5 * (sources - 1)) * width;
    beam.wavelengths_A.push_back(eV_times_A / energy);
    total += beam.weights.emplace_back(chance.between(0.2, 1));
    if (!lines) {
      beam.channels_eV.push_back({energy - width / 2, energy + width / 2});
    }
  }
  for (double& weight : beam.weights) {
    weight /= total;
  }
  if (chance.one_in(3)) {
    beam.divergence_mrad = {chance.scaled(0.02, 2), chance.scaled(0.02, 2)};
  }
  return beam;
}

Detector random_detector(Chance& chance, Vec3 direction) {
  constexpr int side = 128;
  const Vec3 sideways = unit(cross(direction, chance.direction()));
  const Vec3 normal = chance.one_in(2)
                          ? Vec3{0, 0, -1}
                          : turned(direction, chance.between(0, 60 * degree) * sideways);
  const Vec3 fast = unit(cross(normal, chance.direction()));
  const Vec3 slow = cross(normal, fast);
  const double pixel = chance.between(0.07, 0.2);
  const double x = chance.one_in(4) ? chance.between(0.5, 3) : chance.between(56, 72);
  const double y = chance.between(56, 72);
  const Vec3 origin = chance.between(80, 400) * direction - pixel * (x * fast + y * slow);
  Sensor sensor;
  if (!chance.one_in(3)) {
    sensor = {chance.between(0.3, 1), chance.scaled(0.05, 1.5)};
  }
  return Detector({{origin, fast, slow, {pixel, pixel}, {side, side}}}, sensor);
}

} // namespace

SpotExperiment random_spot(unsigned seed) {
  Chance chance(seed);
  const double k = 1 / chance.between(0.7, 1.8);
  const double two_theta = chance.between(3, 70) * degree;
  const double azimuth = chance.between(0, 2 * pi);
  const Vec3 direction{std::sin(two_theta) * std::cos(azimuth),
                       std::sin(two_theta) * std::sin(azimuth), -std::cos(two_theta)};
  Shot shot{.beam = random_beam(chance, k), .method = Method::continuous};
  if (!chance.one_in(3)) {
    shot.scan = {{1, 0, 0}, chance.between(-90, 90), chance.scaled(0.02, 2)};
  }
  Crystal crystal;
  const double size = chance.scaled(300, 1e5);
  const Vec3 sizes = chance.three(size, size > 1200);
  crystal.domain_size = {sizes, chance.turn()};
  double spread_deg = 0;
  if (!chance.one_in(5)) {
    const MosaicLaw law = chance.one_in(4) ? MosaicLaw::uniform_axis : MosaicLaw::normal;
    spread_deg = chance.scaled(0.01, 1);
    const Vec3 spreads = chance.three(spread_deg, law == MosaicLaw::normal);
    crystal.mosaic = {spreads, chance.turn(), law};
  }
  if (chance.one_in(3)) {
    crystal.illuminated_fwhm_um = chance.three(chance.scaled(5, 200), true);
  }

  // The reflection is a little off the sphere at some time in the frame, unless that is a gap
  // between the lines of a spectrum.
  Vec3 g = k * (direction - Vec3{0, 0, -1});
  const double off = chance.between(-0.4, 0.4) * (spread_deg * degree + 0.4 / size / norm(g));
  g = turned(g, off * unit(cross(g, direction)));
  if (shot.beam.channels_eV.empty()) {
    g = (1 / (k * shot.beam.wavelengths_A[0])) * g;
  }
  const double angle = shot.scan.start_deg + chance.between(0, 1) * shot.scan.width_deg;
  g = turned(g, -angle * degree * shot.scan.axis);
  const Miller index{static_cast<int>(std::ceil(60 * norm(g))), 0, 0};
  const Vec3 second = unit(cross(g, chance.direction()));
  const Mat3 cell = transpose(
      inverse(Mat3{(1.0 / index.x) * g, (1 / 70.) * second, (1 / 80.) * cross(unit(g), second)}));
  crystal.a_A = cell.x;
  crystal.b_A = cell.y;
  crystal.c_A = cell.z;
  shot.lattices = {crystal};
  const std::array amplitude{1.0};
  return {{random_detector(chance, direction),
           std::make_shared<StructureFactors>(std::span(&index, 1), amplitude, 1), shot},
          index};
}

} // namespace exabragg::test
