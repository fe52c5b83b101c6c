#include "simtbx/model/experiment/background.hpp"

#include "simtbx/model/experiment/cell.hpp"
#include "simtbx/model/experiment/forms.hpp"

#include <map>

namespace exabragg::experiment {
namespace {

/// f₀ = c + Σ a exp(-b stol²), from table 6.1.1.4 of International Tables C.
struct Atom {
  std::array<double, 4> a, b;
  double c;

  double operator()(double stol) const {
    double sum = c;
    for (std::size_t i = 0; i < a.size(); ++i) {
      sum += a[i] * std::exp(-b[i] * stol * stol);
    }
    return sum;
  }
};

constexpr Atom hydrogen{
    {0.493002, 0.322912, 0.140191, 0.04081}, {10.5109, 26.1257, 3.14236, 57.7997}, 0.003038};
constexpr Atom nitrogen{
    {12.2126, 3.1322, 2.0125, 1.1663}, {0.0057, 9.8933, 28.9975, 0.5826}, -11.529};
constexpr Atom oxygen{{3.0485, 2.2868, 1.5463, 0.867}, {13.2771, 5.7011, 0.3239, 32.9089}, 0.2508};
constexpr Atom argon{{7.4845, 6.7723, 0.6539, 1.6442}, {0.9072, 14.8407, 43.8983, 33.3929}, 1.4445};
constexpr double oh_A = 0.9572;
constexpr double hh_A = 1.514;

double squared(double x) { return x * x; }

/// Debye's interference of two atoms, averaged over their orientation.
double pair(double distance_A, double stol) {
  const double phase = 4 * pi * stol * distance_A;
  return phase == 0 ? 1 : std::sin(phase) / phase;
}

/// The background of a cubic metre. `intensity` gives electrons² for each molecule.
template <class Intensity>
Background tabulated(const Intensity& intensity, double molecules, double step = 0.005,
                     int knots = 401) {
  Background background{.molecules = molecules};
  for (int knot = 0; knot < knots; ++knot) {
    background.stol_per_A.push_back(knot * step);
    background.amplitudes.push_back(std::sqrt(intensity(knot * step)));
  }
  return background;
}

/// The free molecule times the liquid's structure factor, at room temperature. That is a step and
/// five Gaussians, fitted to the measurements of Peplow and Verghese, Phys. Med. Biol. 43, 2431
/// (1998), as EGSnrc tabulates them.
double water_intensity(double stol) {
  const double o = oxygen(stol);
  const double h = hydrogen(stol);
  double liquid = 0.062 + 0.938 / (1 + std::exp((0.1311 - stol) / 0.0092));
  for (const auto [height, centre, width] : {Vec3{0.3378, 0.1675, 0.0146},
                                             {0.7304, 0.2447, 0.0322},
                                             {-0.5847, 0.2725, 0.0262},
                                             {0.1923, 0.3762, 0.0268},
                                             {-0.1736, 0.4742, 0.0232}}) {
    liquid += height * std::exp(-squared((stol - centre) / width) / 2);
  }
  return liquid * (o * o + 4 * o * h * pair(oh_A, stol) + 2 * h * h * (1 + pair(hh_A, stol)));
}

/// Dry air, as an ideal gas.
double air_intensity(double stol) {
  return 0.7811 * 2 * squared(nitrogen(stol)) * (1 + pair(1.0977, stol)) +
         0.2096 * 2 * squared(oxygen(stol)) * (1 + pair(1.2075, stol)) +
         0.0093 * squared(argon(stol));
}

/// A powder of hexagonal ice to 0.8 Å, with Gaussian rings. The cell is that of DIALS's ice-ring
/// mask. Each site of the ideal tetrahedral net holds a spherical molecule with B = 1.5 Å².
Background ice(double ring_width_per_A) {
  constexpr double reach = 1 / 0.8;
  const Mat3 cell = standard_vectors("ice", {4.498, 4.498, 7.338, 90, 90, 120});
  const Mat3 reciprocal_cell = inverse(cell);
  std::map<double, double> rings; // The sum of the squared phase factors, by 1/d.
  for (int h = -6; h <= 6; ++h) {
    for (int k = -6; k <= 6; ++k) {
      for (int l = -10; l <= 10; ++l) {
        const Vec3 index = Miller{h, k, l}.as<double>();
        // The other two sites are these two, inverted.
        const auto site = [&](double z) {
          return 2 * std::cos(2 * pi * dot(index, {1.0 / 3, 2.0 / 3, z}));
        };
        if (const double radius = norm(reciprocal_cell * index); 0 < radius && radius < reach) {
          rings[std::round(1e9 * radius) / 1e9] += squared(site(1.0 / 16) + site(7.0 / 16));
        }
      }
    }
  }
  const double volume = determinant(cell);
  const double sigma = ring_width_per_A / fwhm_per_sigma;
  for (auto& [radius, height] : rings) {
    const double stol = radius / 2;
    const double molecule = oxygen(stol) + 2 * hydrogen(stol) * pair(oh_A, stol);
    // A powder spreads each reflection, of volume 1/V, over the sphere of its radius.
    height *= squared(molecule * std::exp(-1.5 * stol * stol)) /
              (4 * volume * 4 * pi * radius * radius) / (sigma * std::sqrt(2 * pi));
  }
  const auto intensity = [&](double stol) {
    double sum = 0;
    for (const auto& [radius, height] : rings) {
      sum += height * std::exp(-squared((2 * stol - radius) / sigma) / 2);
    }
    return sum;
  };
  return tabulated(intensity, 4e30 / volume, sigma / 4,
                   static_cast<int>(std::ceil(2 * reach / sigma + 24)));
}

} // namespace

Background slab(const SlabParameters& parameters, const Beam& beam) {
  require_ranges(parameters);
  const bool is_water = parameters.material == Material::water;
  Background background;
  if (parameters.material == Material::ice) {
    background = ice(parameters.ring_width_per_A.value_or(0.002));
  } else if (!is_water && parameters.material != Material::air) {
    detail::refuse("background.material = '", parameters.material,
                   "': give one of water, air, ice");
  } else {
    refuse_unused("background", is_water ? "for water" : "for air",
                  {{"ring_width_per_A", parameters.ring_width_per_A}});
    background = is_water ? tabulated(water_intensity, 0.998e6 / 18.015 * avogadro)
                          : tabulated(air_intensity, 1205 / 28.96 * avogadro);
  }
  background.molecules *= parameters.thickness_mm / 1e3 * beam.area_m2("background.thickness_mm");
  validate(background);
  return background;
}

} // namespace exabragg::experiment
