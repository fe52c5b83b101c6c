#include "simtbx/scene/plan_rocking.hpp"

#include "simtbx/scene/plan.hpp"

#include <algorithm>

namespace exabragg::scene {
namespace {

using physics::Rocking;
using physics::SpectralLine;

constexpr double radians_per_degree = pi / 180;

/// Replaces the lines within each `span` of wavelengths by one with their weight, mean and
/// variance.
std::vector<SpectralLine> joined(const std::vector<SpectralLine>& lines, double span) {
  std::vector<SpectralLine> fewer;
  double end = -1;
  for (const SpectralLine& line : lines) {
    if (line.wavelength > end) {
      fewer.push_back(line);
      end = line.wavelength + span;
      continue;
    }
    SpectralLine& sum = fewer.back();
    const double share = line.weight / (sum.weight + line.weight);
    const double gap = line.wavelength - sum.wavelength;
    sum = {sum.weight + line.weight, sum.wavelength + share * gap,
           (1 - share) * (sum.variance + share * gap * gap) + share * line.variance};
  }
  return fewer;
}

template <class T> Rocking::Range append(std::vector<T>& list, const std::vector<T>& added) {
  list.insert(list.end(), added.begin(), added.end());
  return {static_cast<int>(list.size() - added.size()), static_cast<int>(list.size())};
}

struct Lists {
  std::vector<Rocking::Lattice> lattices;
  std::vector<Mat3> rotations;
  std::vector<Rocking::MosaicPart> parts;
  std::vector<Rocking::Pencil> pencils;
  std::vector<Rocking::Level> levels;
  std::vector<SpectralLine> lines;
  std::vector<physics::SpectrumPeak> peak;

  void add(const Crystal& crystal, const Blur& blur) {
    const bool tophat = crystal.shape == Shape::tophat;
    const double factor = tophat ? std::sqrt(4 * tophat_rim / gauss_width2) : 1;
    std::vector<Rocking::MosaicPart> own;
    for (const Blur::Part& part : std::span(blur.parts).first(blur.part_count)) {
      own.push_back({part.weight, part.spread});
    }
    lattices.push_back({inverse(crystal.cell()), diagonal(factor * Vec3{1, 1, 1}) * blur.domain,
                        blur.mosaic, tophat, append(rotations, crystal.mosaic_rotations),
                        append(parts, own)});
  }

  void add(const physics::PencilSpectrum& spectrum, const Mat3& start) {
    const double shortest = spectrum.lines.front().wavelength;
    const double longest = spectrum.lines.back().wavelength;
    const auto first = static_cast<int>(levels.size());
    std::vector<SpectralLine> own = spectrum.lines;
    add_level(own, 0);
    double span = 1.5 * (longest - shortest) / static_cast<double>(own.size());
    while (own.size() > 1) {
      own = joined(own, span);
      add_level(own, span);
      span *= 2;
    }
    const double mean = own.front().wavelength;
    pencils.push_back({spectrum.direction * start,
                       spectrum.weight,
                       shortest,
                       mean,
                       longest,
                       std::max(mean - shortest, longest - mean) + levels[first].reach,
                       {first, static_cast<int>(levels.size())}});
  }

  void add_level(const std::vector<SpectralLine>& own, double span) {
    const double widest = std::ranges::max(own, {}, &SpectralLine::variance).variance;
    levels.push_back({span, std::sqrt(3 * widest), append(lines, own)});
  }

  /// Queues one copy of them all.
  Rocking upload(device::StagingBuffer& staging) const {
    const auto bytes_of = [](const auto&... lists) {
      return (device::aligned(std::span(lists).size_bytes()) + ...);
    };
    const std::size_t bytes = bytes_of(lattices, rotations, parts, pencils, levels, lines, peak);
    const device::StagingBuffer::Part part = staging.take(bytes);
    std::size_t offset = 0;
    const auto staged = [&]<class T>(const std::vector<T>& list) {
      std::ranges::copy(list, part.staged.after(offset).as<T>().begin());
      const auto on_device = part.on_device.after(offset).as<const T>().first(list.size());
      offset += bytes_of(list);
      return on_device;
    };
    const Rocking rocking{staged(lattices),
                          staged(rotations),
                          staged(parts),
                          staged(pencils),
                          staged(levels),
                          staged(lines),
                          staged(peak).data(),
                          {},
                          {},
                          0};
    part.on_device.copy_from(part.staged, bytes);
    return rocking;
  }
};

} // namespace

Rocking load_rocking(const Shot& shot, const Detector& detector, device::StagingBuffer& staging) {
  const Beam& beam = shot.beam;
  const Vec3 axis = unit(shot.scan.axis);
  const Mat3 start = rotation(axis, radians_per_degree * shot.scan.start_deg);
  const std::vector<physics::PencilSpectrum> spectra = physics::pencil_spectra(beam);
  Lists lists;
  for (const physics::PencilSpectrum& spectrum : spectra) {
    lists.add(spectrum, start);
  }
  lists.peak.push_back(shot.scan.width_deg == 0 ? physics::SpectrumPeak(spectra.front().lines)
                                                : physics::SpectrumPeak());
  const double q_max =
      detector.greatest_deflection(spectra.front().direction, shot.detector_shift_mm) /
      std::ranges::min(beam.wavelengths_A);
  Plan plan;
  for (const Crystal& crystal : shot.lattices) {
    plan_blur(plan, crystal, q_max);
    lists.add(crystal, plan.blurs.back());
  }

  Rocking rocking = lists.upload(staging);
  const std::array<Vec3, 2> across = divergence_axes(beam.direction(0));
  for (std::size_t i = 0; i < across.size(); ++i) {
    rocking.divergence[i] = (1e-3 * beam.divergence_mrad[i] / fwhm_per_sigma) * (across[i] * start);
  }
  rocking.axis = axis;
  rocking.width = radians_per_degree * shot.scan.width_deg;
  return rocking;
}

} // namespace exabragg::scene
