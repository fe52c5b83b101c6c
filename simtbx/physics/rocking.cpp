#include "simtbx/physics/rocking.hpp"

#include <algorithm>
#include <map>
#include <tuple>

namespace exabragg::physics {
namespace {

double width_of(const SpectralLine& line) { return std::sqrt(12 * line.variance); }

/// Weights on a grid of equal cells, with 0 beyond its ends.
using Grid = std::vector<double>;

/// Spreads the lines over three cells at each place, which blurs them by a variance of 1/4 cell².
Grid gridded(std::span<const SpectralLine> lines, double shortest, double cell, int cells) {
  Grid grid(cells + 3);
  for (const SpectralLine& line : lines) {
    const double width = width_of(line) / cell;
    const int pieces = static_cast<int>(width) + 1;
    const double weight = line.weight / pieces;
    for (int piece = 0; piece < pieces; ++piece) {
      const double place =
          (line.wavelength - shortest) / cell + width * ((piece + 0.5) / pieces - 0.5);
      const int nearest = std::clamp(static_cast<int>(std::floor(place + 0.5)), 0, cells);
      const double rest = place - nearest;
      grid[nearest] += weight * 0.5 * square(0.5 - rest);
      grid[nearest + 1] += weight * (0.75 - rest * rest);
      grid[nearest + 2] += weight * 0.5 * square(0.5 + rest);
    }
  }
  return grid;
}

/// `variance` is from 3/4 to 2 cell².
Grid blurred(const Grid& grid, double variance) {
  const int reach = static_cast<int>(4.5 * std::sqrt(variance)) + 1;
  Grid wider(grid.size() + 2 * static_cast<std::size_t>(reach));
  for (int tap = 0; tap <= 2 * reach; ++tap) {
    const double weight =
        normal_peak * inverse_root(variance) * decay(0.5 * square(tap - reach) / variance);
    for (std::size_t i = 0; i < grid.size(); ++i) {
      wider[i + tap] += weight * grid[i];
    }
  }
  return wider;
}

/// The same weights in cells twice as wide. The grid must be smooth.
Grid halved(const Grid& grid) {
  Grid fewer((grid.size() + 1) / 2);
  for (std::size_t i = 0; i < fewer.size(); ++i) {
    fewer[i] = 2 * grid[2 * i];
  }
  return fewer;
}

/// The greatest value between the cells of a blurred grid, from a Gaussian through each summit.
double peak_of(const Grid& grid) {
  const double highest = std::ranges::max(grid);
  double peak = highest;
  for (std::size_t i = 1; i + 1 < grid.size(); ++i) {
    if (grid[i] > 0.85 * highest && grid[i] > grid[i - 1] && grid[i] >= grid[i + 1]) {
      const double before = std::log(grid[i] / grid[i - 1]);
      const double after = std::log(grid[i] / grid[i + 1]);
      peak = std::max(peak,
                      grid[i] * std::exp(square(before - after) / (8 * (before + after) + 1e-30)));
    }
  }
  return peak;
}

} // namespace

std::vector<PencilSpectrum> pencil_spectra(const Beam& beam) {
  constexpr double widest = 2e-3; // Over this share of itself, λ is as uniform as the energy is.
  double total = 0;
  std::map<std::tuple<double, double, double>, PencilSpectrum> by_direction;
  for (std::size_t source = 0; source < beam.wavelengths_A.size(); ++source) {
    if (beam.weight(source) <= 0) {
      continue;
    }
    const Vec3 direction = unit(beam.direction(source));
    PencilSpectrum& pencil = by_direction[{direction.x, direction.y, direction.z}];
    pencil.direction = direction;
    pencil.weight += beam.weight(source);
    total += beam.weight(source);
    const auto [low, high] = beam.wavenumbers(source);
    const int parts = std::max(static_cast<int>(std::ceil((high - low) / (widest * low))), 1);
    for (int part = 0; part < parts; ++part) {
      const double longest = 1 / (low + (high - low) * part / parts);
      const double range = longest - 1 / (low + (high - low) * (part + 1) / parts);
      pencil.lines.push_back(
          {beam.weight(source) / parts, longest - range / 2, range * range / 12});
    }
  }
  std::vector<PencilSpectrum> pencils;
  for (auto& [direction, pencil] : by_direction) {
    for (SpectralLine& line : pencil.lines) {
      line.weight /= pencil.weight;
    }
    pencil.weight /= total;
    std::ranges::stable_sort(pencil.lines, {}, &SpectralLine::wavelength);
    pencils.push_back(std::move(pencil));
  }
  std::ranges::stable_sort(pencils, std::greater{}, &PencilSpectrum::weight);
  return pencils;
}

SpectrumPeak::SpectrumPeak(std::span<const SpectralLine> lines) {
  double shortest = HUGE_VAL;
  double longest = 0;
  double sparsest = HUGE_VAL; // 1 over the greatest density.
  for (const SpectralLine& line : lines) {
    shortest = std::min(shortest, line.wavelength - width_of(line) / 2);
    longest = std::max(longest, line.wavelength + width_of(line) / 2);
    sparsest = std::min(sparsest, width_of(line) / line.weight);
  }
  const double range = longest - shortest;
  if (range < 1e-12 * longest) {
    return;
  }
  // Each rung blurs the last one's grid further, so all take about twice the time of the first.
  const int cells = static_cast<int>(std::clamp<std::size_t>(8 * lines.size(), 256, 8192));
  double cell = range / cells;
  first_blur_ = cell * cell;
  Grid grid = blurred(gridded(lines, shortest, cell, cells), 0.75);
  const auto add_rung = [&] {
    variances_[count_++] = static_cast<float>(square(normal_peak * cell / peak_of(grid)));
  };
  add_rung();
  while (cell < range) {
    grid = blurred(grid, 1);
    add_rung();
    grid = blurred(grid, 2);
    add_rung();
    grid = halved(grid);
    cell *= 2;
  }
  variances_[0] = std::min(static_cast<float>(square(normal_peak * sparsest)), variances_[1]);
}

} // namespace exabragg::physics
