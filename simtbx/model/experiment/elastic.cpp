#include "simtbx/model/experiment/elastic.hpp"

#include "simtbx/model/beam.hpp"
#include "simtbx/model/experiment/cell.hpp"

#include <algorithm>
#include <functional>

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

/// A step from `least` up to 1, and Gaussian peaks, which each have a height, a centre and a width.
double structure_factor(double stol, double least, double step, double step_width,
                        std::initializer_list<Vec3> peaks) {
  double sum = least + (1 - least) / (1 + std::exp((step - stol) / step_width));
  for (const auto [height, centre, width] : peaks) {
    sum += height * std::exp(-squared((stol - centre) / width) / 2);
  }
  return sum;
}

double independent(const Atoms& atoms, double stol) {
  double sum = 0;
  for (const auto& [z, count] : atoms) {
    sum += count * squared(element(z).form_factor(stol));
  }
  return sum;
}

/// One kind of molecule in a material.
struct Species {
  std::function<double(double)> intensity; ///< Electrons² for each, by sin θ / λ.
  double per_m3;
  std::string formula;
  double step = 0.005; ///< Of its knots.
  int knots = 401;
};

/// The free molecule times the liquid's structure factor, at room temperature. That is a step and
/// five Gaussians, fitted to the measurements of Peplow and Verghese, Phys. Med. Biol. 43, 2431
/// (1998), as EGSnrc tabulates them.
double water_intensity(double stol) {
  const double o = oxygen(stol);
  const double h = hydrogen(stol);
  const double liquid = structure_factor(stol, 0.062, 0.1311, 0.0092,
                                         {{0.3378, 0.1675, 0.0146},
                                          {0.7304, 0.2447, 0.0322},
                                          {-0.5847, 0.2725, 0.0262},
                                          {0.1923, 0.3762, 0.0268},
                                          {-0.1736, 0.4742, 0.0232}});
  return liquid * (o * o + 4 * o * h * pair(oh_A, stol) + 2 * h * h * (1 + pair(hh_A, stol)));
}

/// Independent atoms times a structure factor that is fitted to the same authors' measurements.
double kapton_intensity(double stol) {
  return independent({{1, 10}, {6, 22}, {7, 2}, {8, 5}}, stol) *
         structure_factor(stol, 0.222, 0.0715, 0.0119,
                          {{2.9991, 0.1044, 0.0154},
                           {2.2074, 0.1432, 0.019},
                           {0.5572, 0.2526, 0.0661},
                           {0.7895, 0.4633, 0.0438},
                           {0.667, 0.6577, 0.1735}});
}

double nitrogen_intensity(double stol) {
  return 2 * squared(nitrogen(stol)) * (1 + pair(1.0977, stol));
}

/// Dry air, as an ideal gas.
double air_intensity(double stol) {
  return 0.7811 * nitrogen_intensity(stol) +
         0.2096 * 2 * squared(oxygen(stol)) * (1 + pair(1.2075, stol)) +
         0.0093 * squared(argon(stol));
}

/// A powder of hexagonal ice to 0.8 Å, with Gaussian rings. The cell is that of DIALS's ice-ring
/// mask. Each site of the ideal tetrahedral net holds a spherical molecule with B = 1.5 Å².
Species ice(double ring_width_per_A) {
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
  const auto intensity = [rings, sigma](double stol) {
    double sum = 0;
    for (const auto& [radius, height] : rings) {
      sum += height * std::exp(-squared((2 * stol - radius) / sigma) / 2);
    }
    return sum;
  };
  return {intensity, 4e30 / volume, "H2O", sigma / 4,
          static_cast<int>(std::ceil(2 * reach / sigma + 24))};
}

/// At the density that its name implies.
std::optional<Species> species_named(std::string_view name, double ring_width_per_A) {
  const auto per_m3 = [&](double g_per_mol) {
    return Material(name).density_g_per_cm3() * 1e6 / g_per_mol * avogadro;
  };
  if (name == Material::water) {
    return Species{water_intensity, per_m3(18.015), "H2O"};
  }
  if (name == Material::air) {
    return Species{air_intensity, per_m3(28.96), "N1.5622O0.4192Ar0.0093"};
  }
  if (name == "nitrogen") {
    return Species{nitrogen_intensity, per_m3(28.014), "N2"};
  }
  if (name == "Kapton") {
    return Species{kapton_intensity, per_m3(382.33), "C22H10N2O5"};
  }
  return name == Material::ice ? std::optional(ice(ring_width_per_A)) : std::nullopt;
}

std::vector<Species> species_of(const Material& material, double ring_width_per_A) {
  std::vector<Species> all;
  Atoms rest = material.atoms_per_A3();
  for (const auto& [name, g_per_cm3] : material.named_parts()) {
    if (std::optional<Species> species = species_named(name, ring_width_per_A);
        species && g_per_cm3 > 0) {
      const Material pure(name);
      const double share = g_per_cm3 / pure.density_g_per_cm3();
      for (const auto& [z, per_A3] : pure.atoms_per_A3()) {
        rest[z] -= share * per_A3;
      }
      species->per_m3 *= share;
      all.push_back(std::move(*species));
    }
  }
  const double rounding = 1e-12 * count_of(material.atoms_per_A3());
  std::erase_if(rest, [&](const auto& atoms) { return atoms.second < rounding; });
  if (const double count = count_of(rest); count > 0) {
    all.push_back({[rest, count](double stol) { return independent(rest, stol) / count; },
                   count * 1e30, formula_of(rest, 1 / count), 0.02,
                   1 + static_cast<int>(most_stol_per_A / 0.02)});
  }
  return all;
}

/// The finest steps as far as they go, and then the next finest.
std::vector<double> knots_of(std::vector<Species> all) {
  std::ranges::sort(all, {}, &Species::step);
  std::vector<double> knots;
  for (const Species& species : all) {
    const double reached = knots.empty() ? -1 : knots.back() + species.step / 2;
    for (int knot = 0; knot < species.knots; ++knot) {
      if (knot * species.step > reached) {
        knots.push_back(knot * species.step);
      }
    }
  }
  return knots;
}

} // namespace

Background cubic_metre_of(const Material& material, double ring_width_per_A) {
  const std::vector<Species> all = species_of(material, ring_width_per_A);
  const double atoms_per_A3 = count_of(material.atoms_per_A3());
  const bool is_pure = all.size() == 1;
  Background background{.stol_per_A = knots_of(all),
                        .molecules = is_pure ? all[0].per_m3 : atoms_per_A3 * 1e30};
  background.formula =
      is_pure ? all[0].formula : formula_of(material.atoms_per_A3(), 1 / atoms_per_A3);
  for (const double stol : background.stol_per_A) {
    double sum = 0;
    for (const Species& species : all) {
      // Beyond its last knot, a curve keeps its value.
      sum += species.per_m3 / background.molecules *
             species.intensity(std::min(stol, (species.knots - 1) * species.step));
    }
    background.amplitudes.push_back(std::sqrt(sum));
  }
  return background;
}

} // namespace exabragg::experiment
