// The partiality of one reflection, from the rocking curves of physics/rocking.hpp. A still samples
// them at one ε, and a frame of a scan takes the part between its two ends. The change of
// amplitudes and of absorption across the spectrum is neglected.
#pragma once

#include "simtbx/physics/one_thread.hpp"
#include "simtbx/physics/rocking.hpp"

namespace exabragg::physics {

/// What a shot's rocking curves depend on. Vectors are in the frame of the unrotated cell, at the
/// start of the exposure.
struct Rocking {
  /// Some records of another list.
  struct Range {
    int first, end;
  };
  /// One of the normal distributions that a mosaic is a mixture of.
  struct MosaicPart {
    double weight, spread;
  };
  struct Lattice {
    Mat3 reciprocal_cell;
    /// The rows are independent offsets of g, and rotation vectors. A tophat's are its radii.
    Mat3 domain, mosaic;
    bool tophat;
    Range rotations, parts;
  };
  /// A pencil's lines, with those within each `span` of wavelengths joined.
  struct Level {
    double span;
    double reach; ///< No photon is further than this from the middle of its line.
    Range lines;
  };
  struct Pencil {
    Vec3 direction;
    double weight;
    double shortest, mean, longest; ///< Of its lines' wavelengths.
    double reach;                   ///< No photon's is further from their mean.
    Range levels;                   ///< Their spans rise from 0.
  };

  std::span<const Lattice> lattices;
  std::span<const Mat3> rotations;
  std::span<const MosaicPart> parts;
  std::span<const Pencil> pencils;
  std::span<const Level> levels;
  std::span<const SpectralLine> lines;
  const SpectrumPeak* peak;
  std::array<Vec3, 2> divergence; ///< Independent offsets of the beam's direction.
  Vec3 axis;
  double width; ///< The scan's, in radians and with its sign.
};

/// Along a scan, g · i = middle + swing cos(φ - farthest). So the reflection moves inwards for half
/// a turn from the angle `farthest`, and outwards for the other half.
struct ScanPath {
  double middle, swing;
  Wave<double> farthest;

  EXABRAGG_INLINE ScanPath(Vec3 g, Vec3 beam, Vec3 axis) : middle(dot(g, axis) * dot(beam, axis)) {
    const double by_cosine = dot(g, beam) - middle;
    const double by_sine = dot(cross(axis, g), beam);
    swing = root(by_cosine * by_cosine + by_sine * by_sine);
    farthest = swing > 0 ? Wave<double>{by_sine / swing, by_cosine / swing} : Wave<double>{0, 1};
  }

  /// The square of dε/dφ where the reflection crosses a sphere, whose λ g² / 2 is given. It is
  /// negative if there is no crossing.
  [[nodiscard]] EXABRAGG_INLINE double speed2(double half_wavelength_g2) const {
    return swing * swing - square(middle + half_wavelength_g2);
  }
};

/// All of the `Threads` call its members together.
template <class Threads> class ReflectionCurve {
public:
  EXABRAGG_INLINE ReflectionCurve(Threads threads, const Rocking& rocking, int lattice,
                                  Miller index)
      : threads_(threads), rocking_(rocking), lattice_(rocking.lattices[lattice]),
        g_(lattice_.reciprocal_cell * index.as<double>()), half_g2_(norm2(g_) / 2 + 1e-30) {}

  /// In a frame of a scan, the share of the passages that are named.
  [[nodiscard]] EXABRAGG_INLINE double partiality(bool entering, bool leaving) const {
    return rocking_.width == 0 ? in_still() : in_frame(entering, leaving);
  }

private:
  /// One listed domain in the photons of one direction.
  struct Pair {
    const Mat3& domain;
    const Rocking::Pencil& pencil;
    Vec3 g; ///< In that domain.
  };
  /// g · i, and the variances of ε. A tophat has its squared radius for `domain`.
  struct Widths {
    double offset, domain, mosaic, divergence;

    [[nodiscard]] EXABRAGG_INLINE double variance(const Rocking::MosaicPart& part) const {
      return domain + part.spread * part.spread * mosaic + divergence;
    }
  };

  [[nodiscard]] EXABRAGG_INLINE int rotation_count() const {
    return lattice_.rotations.end - lattice_.rotations.first;
  }
  [[nodiscard]] EXABRAGG_INLINE Pair pair_of(int rotation, std::size_t pencil) const {
    const Mat3& domain = rocking_.rotations[lattice_.rotations.first + rotation];
    return {domain, rocking_.pencils[pencil], domain * g_};
  }
  /// Visits the pairs that fall to this thread.
  template <class Visit> EXABRAGG_INLINE void for_each_pair(const Visit& visit) const {
    int rotation = threads_.rank();
    for (std::size_t pencil = 0; pencil < rocking_.pencils.size();) {
      if (rotation < rotation_count()) {
        visit(pair_of(rotation, pencil));
        rotation += Threads::count;
      }
      for (; rotation >= rotation_count(); rotation -= rotation_count()) {
        ++pencil;
      }
    }
  }

  /// At an angle from the start of the exposure.
  [[nodiscard]] EXABRAGG_INLINE Widths widths_at(const Pair& pair, Wave<double> angle) const {
    const auto turned = [&](Vec3 v, double sine) {
      const Vec3 axis = rocking_.axis;
      return angle.cosine * v + sine * cross(axis, v) + (1 - angle.cosine) * dot(axis, v) * axis;
    };
    return widths_of(pair, turned(pair.pencil.direction, -angle.sine), turned(pair.g, angle.sine));
  }
  [[nodiscard]] EXABRAGG_INLINE Widths widths_of(const Pair& pair, Vec3 beam_in_cell,
                                                 Vec3 turned_g) const {
    const Vec3 beam = beam_in_cell * pair.domain;
    const double offset = dot(g_, beam);
    // The ray is that of the wavelength which this orientation reflects, or of the nearest line.
    const double wavelength =
        lesser(greater(-offset / half_g2_, pair.pencil.shortest), pair.pencil.longest);
    const Vec3 ray = multiply_add(wavelength, g_, beam);
    return {offset, greater(norm2(lattice_.domain * ray) / (norm2(ray) + 1e-30), 1e-60),
            norm2(lattice_.mosaic * cross(g_, beam)),
            square(dot(rocking_.divergence[0], turned_g)) +
                square(dot(rocking_.divergence[1], turned_g))};
  }

  /// The fewest lines that a curve of this deviation does not tell from the spectrum.
  [[nodiscard]] EXABRAGG_INLINE const Rocking::Level& level_for(const Pair& pair,
                                                                double deviation) const {
    int level = pair.pencil.levels.first;
    while (!lattice_.tophat && level + 1 < pair.pencil.levels.end &&
           rocking_.levels[level + 1].span * half_g2_ <= deviation) {
      ++level;
    }
    return rocking_.levels[level];
  }

  /// The distance from the sphere, of which g · i + λ g² / 2 is the first order.
  [[nodiscard]] EXABRAGG_INLINE double excess(const Widths& at, const SpectralLine& line) const {
    const double first = at.offset + half_g2_ * line.wavelength;
    const double bend = line.wavelength * first;
    return std::fabs(bend) < 0.01 ? first * polynomial(bend, 1, -0.5, 0.5)
                                  : 2 * first / (1 + root(greater(1 + 2 * bend, 0.0)));
  }
  [[nodiscard]] EXABRAGG_INLINE RockingCurve curve(double variance,
                                                   const SpectralLine& line) const {
    return lattice_.tophat ? RockingCurve::parabola(root(variance))
                           : RockingCurve::gaussian(variance, square(half_g2_) * line.variance);
  }

  [[nodiscard]] EXABRAGG_INLINE double height_of(const Pair& pair, const Widths& widths,
                                                 double variance) const {
    const double deviation = root(variance);
    const Rocking::Level& level = level_for(pair, deviation);
    const double met = -widths.offset / half_g2_;
    const double reach = RockingCurve::farthest * deviation / half_g2_ + level.reach;
    int first = level.lines.first;
    for (int end = level.lines.end; first < end;) {
      const int middle = first + (end - first) / 2;
      if (rocking_.lines[middle].wavelength < met - reach) {
        first = middle + 1;
      } else {
        end = middle;
      }
    }
    double height = 0;
    for (; first < level.lines.end && rocking_.lines[first].wavelength <= met + reach; ++first) {
      const SpectralLine& line = rocking_.lines[first];
      height += line.weight * curve(variance, line).density(excess(widths, line));
    }
    return height;
  }

  /// The middle of a pair's curve.
  [[nodiscard]] EXABRAGG_INLINE double middle_of(const Pair& pair) const {
    return dot(pair.g, pair.pencil.direction) + half_g2_ * pair.pencil.mean;
  }

  /// The greatest mean of exp(-(`sharpness` d)²), where d is the distance of a pair's middle from
  /// one place. It climbs by mean shifts from 16 starts: the middles of pairs and, where those are
  /// too many to find the summit by, places about their mean.
  [[nodiscard]] EXABRAGG_INLINE double greatest_overlap(double mean, double sharpness) const {
    constexpr int starts = 16;
    const auto place_of = [&](const Pair& pair) {
      return static_cast<float>(sharpness * (middle_of(pair) - mean));
    };
    const std::size_t rotations = rotation_count();
    const std::size_t pairs = rotations * rocking_.pencils.size();
    std::array<float, starts> places;
    for (std::size_t i = 0; i < starts; ++i) {
      const std::size_t number = i * pairs / starts;
      places[i] = pairs > 64 && i % 2 == 1
                      ? 0.5F * static_cast<float>(i) - 4
                      : place_of(pair_of(static_cast<int>(number % rotations), number / rotations));
    }
    float greatest = 0;
    for (int round = 0; round < 2; ++round) {
      std::array<float, starts> sums{};
      std::array<float, starts> moments{};
      for_each_pair([&](const Pair& pair) {
        const float place = place_of(pair);
        const auto weight = static_cast<float>(pair.pencil.weight);
        for (int i = 0; i < starts; ++i) {
          const float gap = place - places[i];
          const float term =
              weight * power_of_two(static_cast<float>(-log2_e) * lesser(gap * gap, 30.0F));
          sums[i] += term;
          moments[i] = std::fma(term, gap, moments[i]);
        }
      });
      for (int i = 0; i < starts; ++i) {
        const float sum = threads_.sum(sums[i]);
        const float shift = lesser(greater(threads_.sum(moments[i]) / (sum + 1e-30F), -4.0F), 4.0F);
        places[i] += shift;
        // By Jensen's inequality, the shift gains at least this factor.
        greatest =
            greater(greatest, sum * power_of_two(static_cast<float>(log2_e) * shift * shift));
      }
    }
    return double{greatest} / rotation_count();
  }

  /// The peak of the mean of curves whose middles have this mean and `spread2`. The top of each is
  /// taken as the Gaussian that such a blur would lower as much.
  [[nodiscard]] EXABRAGG_INLINE double peak_of(double variance, double mean, double spread2) const {
    // A parabola is taken as the Gaussian that is as high.
    variance *= lattice_.tophat ? square(normal_peak / 0.75) : 1;
    const double own = rocking_peak(*rocking_.peak, variance, 2 * half_g2_);
    if (spread2 < 1e-6 * variance) {
      return own;
    }
    const double blurred = rocking_peak(*rocking_.peak, variance + spread2, 2 * half_g2_);
    const double widening = square(own / blurred) - 1;
    // Curves that mostly overlap leave the shape of their spread no say.
    return widening < 0.2 ? blurred : own * greatest_overlap(mean, root(0.5 * widening / spread2));
  }

  /// No pair's curve has more at one wavelength.
  [[nodiscard]] EXABRAGG_INLINE double greatest_variance() const {
    const auto squares = [](const Mat3& m) { return norm2(m.x) + norm2(m.y) + norm2(m.z); };
    return squares(lattice_.domain) +
           2 * half_g2_ *
               (squares(lattice_.mosaic) + norm2(rocking_.divergence[0]) +
                norm2(rocking_.divergence[1]));
  }

  [[nodiscard]] EXABRAGG_INLINE double in_still() const {
    double height = 0;
    double mean = 0;
    double mean2 = 0;
    Vec3 variances{}; // The pairs' own, weighted by their heights.
    const double per_rotation = 1.0 / rotation_count();
    const double reach = RockingCurve::farthest * root(greatest_variance());
    for_each_pair([&](const Pair& pair) {
      const double weight = pair.pencil.weight * per_rotation;
      const double middle = middle_of(pair);
      mean += weight * middle;
      mean2 += weight * middle * middle;
      if (std::fabs(middle) > reach + half_g2_ * pair.pencil.reach) {
        return;
      }
      const Widths widths = widths_of(pair, pair.pencil.direction, pair.g);
      double own = 0;
      for (int p = lattice_.parts.first; p < lattice_.parts.end; ++p) {
        const Rocking::MosaicPart part = rocking_.parts[p];
        own += part.weight * height_of(pair, widths, widths.variance(part));
      }
      height += weight * own;
      variances =
          multiply_add(weight * own, {widths.domain, widths.mosaic, widths.divergence}, variances);
    });
    height = threads_.sum(height);
    if (height == 0) {
      return 0;
    }
    mean = threads_.sum(mean);
    mean2 = threads_.sum(mean2);
    const Widths usual{0, threads_.sum(variances.x) / height, threads_.sum(variances.y) / height,
                       threads_.sum(variances.z) / height};
    double peak = 0;
    for (int p = lattice_.parts.first; p < lattice_.parts.end; ++p) {
      const Rocking::MosaicPart part = rocking_.parts[p];
      peak += part.weight * peak_of(usual.variance(part), mean, mean2 - mean * mean);
    }
    return still_partiality(height, peak);
  }

  /// The shares that have crossed the sphere in so many `turns` since the reflection was outermost.
  /// By `now` more of it lies inside than then, and at most by `whole`.
  static EXABRAGG_INLINE double crossed_by(double turns, double now, double whole, bool entering,
                                           bool leaving) {
    const double full = std::floor(turns);
    const bool inwards = turns - full < 0.5;
    return (entering ? full * whole + (inwards ? now : whole) : 0) +
           (leaving ? full * whole + (inwards ? 0 : whole - now) : 0);
  }

  [[nodiscard]] EXABRAGG_INLINE double in_frame(bool entering, bool leaving) const {
    const double from = lesser(rocking_.width, 0.0);
    const double to = greater(rocking_.width, 0.0);
    const std::array<Wave<double>, 2> ends{wave(from), wave(to)};
    double recorded = 0;
    double all = 0;
    for_each_pair([&](const Pair& pair) {
      const ScanPath path(pair.g, pair.pencil.direction, rocking_.axis);
      const double farthest = std::atan2(path.farthest.sine, path.farthest.cosine);
      const Widths outermost = widths_at(pair, path.farthest);
      const Widths innermost = widths_at(pair, {-path.farthest.sine, -path.farthest.cosine});
      const Widths at_from = widths_at(pair, ends[0]);
      const Widths at_to = widths_at(pair, ends[1]);
      for (int p = lattice_.parts.first; p < lattice_.parts.end; ++p) {
        const Rocking::MosaicPart part = rocking_.parts[p];
        const Rocking::Range lines =
            level_for(pair, root(lesser(at_from.variance(part), at_to.variance(part)))).lines;
        for (int number = lines.first; number < lines.end; ++number) {
          const SpectralLine& line = rocking_.lines[number];
          const auto inside = [&](const Widths& at) {
            return curve(at.variance(part), line).cumulative(-excess(at, line));
          };
          const double least = inside(outermost);
          const double whole = inside(innermost) - least;
          const auto crossed = [&](double angle, const Widths& at) {
            return crossed_by((angle - farthest) * (0.5 / pi), inside(at) - least, whole, entering,
                              leaving);
          };
          // A line's photons go as λ² over the speed of crossing, which the curve's width keeps
          // from 0 where the reflection only touches the sphere.
          const double speed2 =
              greater(path.speed2(half_g2_ * line.wavelength),
                      2.7 * path.swing * curve(outermost.variance(part), line).width());
          const double photons = pair.pencil.weight * line.weight * part.weight *
                                 square(line.wavelength) * inverse_root(speed2 + 1e-60);
          recorded += photons * greater(crossed(to, at_to) - crossed(from, at_from), 0.0);
          all += photons * whole;
        }
      }
    });
    all = threads_.sum(all);
    recorded = threads_.sum(recorded);
    return all > 0 ? recorded / all : 0;
  }

  Threads threads_;
  const Rocking& rocking_;
  const Rocking::Lattice& lattice_;
  Vec3 g_;
  double half_g2_;
};

} // namespace exabragg::physics
