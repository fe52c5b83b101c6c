// A reflection g lies about ε = g · i + λ g² / 2 outside the Ewald sphere. The domains' size, the
// mosaic and the divergence each spread ε in proportion to their own widths, which gives a rocking
// curve. A still samples that curve at one ε, and a frame of a scan takes the part between its two
// ends.
#include "simtbx/model/error.hpp"
#include "simtbx/model/prediction.hpp"
#include "simtbx/model/prediction/rocking.hpp"

#include <map>
#include <tuple>

namespace exabragg {

using namespace detail;

namespace {

constexpr double radians_per_degree = pi / 180;

/// Photons that are about uniform over a range of wavelengths.
struct Line {
  double weight, wavelength, variance;
};

/// The photons of one direction.
struct Pencil {
  Vec3 direction;
  std::vector<Line> lines; ///< They rise in wavelength, and the weights of all pencils add to 1.
};

std::vector<Pencil> pencils_of(const Beam& beam) {
  constexpr double widest = 2e-3; // Over this share of itself, λ is as uniform as the energy is.
  double total = 0;
  std::map<std::tuple<double, double, double>, Pencil> pencils;
  for (std::size_t source = 0; source < beam.wavelengths_A.size(); ++source) {
    total += beam.weight(source);
  }
  for (std::size_t source = 0; source < beam.wavelengths_A.size(); ++source) {
    const Vec3 direction = unit(beam.direction(source));
    Pencil& pencil = pencils[{direction.x, direction.y, direction.z}];
    pencil.direction = direction;
    const auto [low, high] = beam.wavenumbers(source);
    const int parts = std::max(static_cast<int>(std::ceil((high - low) / (widest * low))), 1);
    const double weight = beam.weight(source) / total / parts;
    for (int part = 0; part < parts && weight > 0; ++part) {
      const double longest = 1 / (low + (high - low) * part / parts);
      const double range = longest - 1 / (low + (high - low) * (part + 1) / parts);
      pencil.lines.push_back({weight, longest - range / 2, range * range / 12});
    }
  }
  std::vector<Pencil> all;
  for (auto& [direction, pencil] : pencils) {
    if (!pencil.lines.empty()) {
      std::ranges::stable_sort(pencil.lines, {}, &Line::wavelength);
      all.push_back(std::move(pencil));
    }
  }
  return all;
}

/// Replaces the lines within each `span` of wavelengths by one with their weight, mean and
/// variance.
std::vector<Line> joined(const std::vector<Line>& lines, double span) {
  std::vector<Line> fewer;
  double end = -1;
  for (const Line& line : lines) {
    if (line.wavelength > end) {
      fewer.push_back(line);
      end = line.wavelength + span;
      continue;
    }
    Line& sum = fewer.back();
    const double share = line.weight / (sum.weight + line.weight);
    const double gap = line.wavelength - sum.wavelength;
    sum = {sum.weight + line.weight, sum.wavelength + share * gap,
           (1 - share) * (sum.variance + share * gap * gap) + share * line.variance};
  }
  return fewer;
}

/// One of the normal distributions that a mosaic is a mixture of.
struct MosaicPart {
  double weight, spread;
};

/// The variance of ε, or a tophat's squared radius, for one direction of the beam in the crystal.
struct Widths {
  double excess_without_wavelength; ///< This is g · i.
  double domain, mosaic, divergence;
};

/// One reflection of one lattice.
class Reflection {
public:
  Reflection(const Shot& shot, const Crystal& crystal, Miller index)
      : scan_(shot.scan), crystal_(crystal), g_(inverse(crystal.cell()) * index.as<double>()),
        half_g2_(norm2(g_) / 2) {
    const double rho = std::sqrt(tophat() ? tophat_rim : gauss_width2 / 4);
    domain_ =
        diagonal(Vec3{rho, rho, rho}) * transpose(inverse(crystal.spot_metric() * crystal.cell()));
    const Mosaic mosaic = crystal.mosaic.value_or(Mosaic{});
    mosaic_ = diagonal(radians_per_degree * mosaic.spread_deg) * unit_rows(mosaic.axes);
    const std::array<Vec3, 2> across = divergence_axes(shot.beam.direction(0));
    const auto [first, second] = shot.beam.divergence_mrad;
    divergence_ =
        diagonal((1e-3 / fwhm_per_sigma) * Vec3{first, second, 0}) * Mat3{across[0], across[1], {}};
    narrowest_ = 1 / norm(Vec3{norm(inverse(domain_).x), norm(inverse(domain_).y),
                               norm(inverse(domain_).z)});
    if (const double widest = norm(mosaic_.x) * norm(g_);
        mosaic.law == MosaicLaw::uniform_axis && widest > 0) {
      mix_uniform_axis(narrowest_ / widest);
    }
  }

  [[nodiscard]] double partiality(const std::vector<Pencil>& pencils, Passage passage) const {
    Sums sums;
    for (const Pencil& pencil : pencils) {
      // Lines that the domains' size does not tell apart count as one.
      const std::vector<Line> lines =
          tophat() ? pencil.lines : joined(pencil.lines, 2 * narrowest_ / (half_g2_ + 1e-30));
      for (const Mat3& domain : crystal_.mosaic_rotations) {
        if (scan_.width_deg == 0) {
          add_still(sums, {domain, pencil.direction, lines});
        } else {
          add_frame(sums, {domain, pencil.direction, lines}, passage);
        }
      }
    }
    return sums.whole > 0 ? sums.recorded / sums.whole : 0;
  }

private:
  struct Sums {
    double recorded = 0, whole = 0;
  };
  /// One listed domain in the photons of one direction.
  struct Pair {
    const Mat3& domain;
    Vec3 beam;
    const std::vector<Line>& lines;
  };

  [[nodiscard]] bool tophat() const { return crystal_.shape == Shape::tophat; }

  /// A uniform axis with a normal angle is a mixture of normal rotations, whose spread is uniform
  /// from 0 to 1. The parts crowd towards 0, down to the spread `finest` that the domains hide.
  void mix_uniform_axis(double finest) {
    const double span = std::asinh(1 / finest);
    const int count = 8 + static_cast<int>(4 * span);
    parts_.clear();
    for (int i = 0; i < count; ++i) {
      const double low = finest * std::sinh(span * i / count);
      const double high = finest * std::sinh(span * (i + 1) / count);
      parts_.push_back({high - low, finest * std::sinh(span * (i + 0.5) / count)});
    }
  }

  [[nodiscard]] Widths widths_at(const Pair& pair, const Mat3& scan_turn) const {
    const Mat3 turn = scan_turn * pair.domain;
    const Vec3 beam = pair.beam * turn;
    // The ray is that of the wavelength which this orientation reflects, or of the nearest line.
    const double wavelength =
        std::clamp(-dot(g_, beam) / (half_g2_ + 1e-30), pair.lines.front().wavelength,
                   pair.lines.back().wavelength);
    const Vec3 ray = multiply_add(wavelength, g_, beam);
    return {dot(g_, beam), std::max(norm2(domain_ * ray) / (norm2(ray) + 1e-30), 1e-60),
            norm2(mosaic_ * cross(g_, beam)), norm2(divergence_ * (turn * g_))};
  }

  /// This is the distance from the sphere, of which g · i + λ g² / 2 is the first order.
  [[nodiscard]] double excess(const Widths& widths, const Line& line) const {
    const double first = widths.excess_without_wavelength + half_g2_ * line.wavelength;
    return 2 * first / (1 + std::sqrt(std::max(1 + 2 * line.wavelength * first, 0.0)));
  }
  [[nodiscard]] RockingCurve curve(const Widths& widths, const Line& line, double spread) const {
    return tophat() ? RockingCurve::parabola(std::sqrt(widths.domain))
                    : RockingCurve::gaussian(widths.domain + spread * spread * widths.mosaic +
                                                 widths.divergence,
                                             half_g2_ * std::sqrt(12 * line.variance));
  }

  void add_still(Sums& sums, const Pair& pair) const {
    const Widths widths = widths_at(pair, turn_at(radians_per_degree * scan_.start_deg));
    const double peak = curve({0, widths.domain, 0, 0}, {}, 0).density(0);
    for (const Line& line : pair.lines) {
      for (const auto [weight, spread] : parts_) {
        const double height = curve(widths, line, spread).density(excess(widths, line));
        sums.recorded += line.weight * weight * height / peak;
        sums.whole += line.weight * weight;
      }
    }
  }

  /// Along the scan, g · i = middle + swing cos(φ - farthest). So the reflection moves inwards for
  /// half a turn from the angle `farthest`, and outwards for the other half.
  void add_frame(Sums& sums, const Pair& pair, Passage passage) const {
    const Vec3 axis = unit(scan_.axis);
    const Vec3 g = pair.domain * g_;
    const double middle = dot(g, axis) * dot(pair.beam, axis);
    const double by_cosine = dot(g, pair.beam) - middle;
    const double by_sine = dot(cross(axis, g), pair.beam);
    const double swing = std::hypot(by_cosine, by_sine);
    const double farthest = std::atan2(by_sine, by_cosine);
    const double start = radians_per_degree * scan_.start_deg;
    const auto [from, to] = std::minmax({start, start + radians_per_degree * scan_.width_deg});
    const std::array<Widths, 4> widths{
        widths_at(pair, turn_at(farthest)), widths_at(pair, turn_at(farthest + pi)),
        widths_at(pair, turn_at(from)), widths_at(pair, turn_at(to))};

    for (const Line& line : pair.lines) {
      for (const auto [weight, spread] : parts_) {
        const auto inside = [&, spread = spread](const Widths& at) {
          return curve(at, line, spread).cumulative(-excess(at, line));
        };
        const double least = inside(widths[0]);
        const double whole = inside(widths[1]) - least;
        // This counts the shares that have crossed the sphere since the angle `farthest`.
        const auto crossed = [&](double angle, const Widths& at) {
          const double turns = (angle - farthest) / (2 * pi);
          const double full = std::floor(turns);
          const bool inwards = turns - full < 0.5;
          const double now = inside(at) - least;
          return (passage == Passage::leaving ? 0 : full * whole + (inwards ? now : whole)) +
                 (passage == Passage::entering ? 0 : full * whole + (inwards ? 0 : whole - now));
        };
        // A line's photons go as λ² over the speed of crossing, which the curve's width keeps from
        // 0 where the reflection only touches the sphere.
        const double offset = middle + half_g2_ * line.wavelength;
        const double speed2 = std::max(swing * swing - offset * offset,
                                       2.7 * swing * curve(widths[0], line, spread).width());
        const double photons =
            line.weight * weight * line.wavelength * line.wavelength / std::sqrt(speed2 + 1e-60);
        sums.recorded += photons * std::max(crossed(to, widths[3]) - crossed(from, widths[2]), 0.0);
        sums.whole += photons * whole;
      }
    }
  }

  [[nodiscard]] Mat3 turn_at(double radians) const { return rotation(unit(scan_.axis), radians); }

  const Scan& scan_;
  const Crystal& crystal_;
  Vec3 g_;
  double half_g2_;
  /// The rows of these are independent offsets of g, rotation vectors, and offsets of the beam.
  Mat3 domain_{}, mosaic_{}, divergence_{};
  double narrowest_ = 0; ///< No deviation of the domains' transform is less.
  std::vector<MosaicPart> parts_{{1, 1}};
};

} // namespace

std::vector<double> partialities(const Shot& shot, std::span<const PredictedSpot> spots) {
  validate_geometry(shot);
  const std::vector<Pencil> pencils = pencils_of(shot.beam);
  std::vector<double> found;
  found.reserve(spots.size());
  for (const PredictedSpot& spot : spots) {
    const auto lattice = static_cast<std::size_t>(spot.lattice);
    if (lattice >= shot.lattices.size()) {
      refuse("a spot is of lattice ", spot.lattice, ", but the shot has ", shot.lattices.size(),
             ": give the shot that the spots were predicted for");
    }
    found.push_back(
        Reflection(shot, shot.lattices[lattice], spot.index).partiality(pencils, spot.passage));
  }
  return found;
}

} // namespace exabragg
