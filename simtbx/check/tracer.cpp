#include "simtbx/check/tracer.hpp"

#include "simtbx/check/sample_tracer.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace exabragg::detail {
namespace {

constexpr double degree = pi / 180;
const double per_fwhm = 1 / std::sqrt(8 * std::log(2.0));

/// The standard normal variables are 3 of the domain, 3 of the mosaic, 2 of the divergence, 3 of
/// the source, and one that is spare.
constexpr int normals = 12;
using Normals = std::array<double, normals>;

double inner(const Normals& a, const Normals& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

void add_to(Normals& sum, double factor, const Normals& other) {
  for (int i = 0; i < normals; ++i) {
    sum[i] += factor * other[i];
  }
}

Vec3 turned(Vec3 v, Vec3 turn) {
  const double angle = norm(turn);
  return angle > 0 ? rotation((1 / angle) * turn, angle) * v : v;
}

/// Halton's sequence.
class QuasiRandom {
public:
  static constexpr std::array<unsigned, 15> bases{2,  3,  5,  7,  11, 13, 17, 19,
                                                  23, 29, 31, 37, 41, 43, 47};

  /// Three more dimensions come from Kronecker's sequence.
  std::array<double, bases.size() + 3> next() {
    ++number_;
    std::array<double, bases.size() + 3> point{};
    constexpr std::array steps{0.8191725133961645, 0.6710436067037893, 0.5497004779019703};
    for (std::size_t i = 0; i < steps.size(); ++i) {
      point[bases.size() + i] = std::fmod(0.5 + steps[i] * number_, 1);
    }
    for (std::size_t i = 0; i < bases.size(); ++i) {
      double place = 1;
      for (unsigned rest = number_; rest > 0; rest /= bases[i]) {
        place /= bases[i];
        point[i] += place * (rest % bases[i]);
      }
    }
    return point;
  }

private:
  unsigned number_ = 0;
};

struct Draw {
  Normals normal;
  double k, angle;
  Vec3 in_sample{}; ///< Three uniform numbers, which choose where it scatters.
};

/// A photon must meet Ewald's sphere. The variable that moves it across most is solved for.
class Tracer {
public:
  Tracer(const Detector& detector, const Shot& shot, Miller index, double spread)
      : shot_(shot), crystal_(shot_.lattices[0]), detector_(detector),
        panel_(detector_.panels()[0]), g_(inverse(crystal_.cell()) * index.as<double>()),
        to_offset_(inverse(crystal_.spot_metric() * crystal_.cell())),
        mosaic_(diagonal(spread * degree * crystal_.mosaic.value_or(Mosaic{}).spread_deg) *
                crystal_.mosaic.value_or(Mosaic{}).axes),
        start_(shot_.scan.start_deg * degree), width_(shot_.scan.width_deg * degree) {
    for (std::size_t i = 0; i < shot_.beam.wavelengths_A.size(); ++i) {
      total_weight_ += shot_.beam.weight(i);
    }
    const Draw middle{{}, wavenumber_at(0.5), start_ + width_ / 2};
    choose_basis(middle);
    const auto change = [&](Draw other) { return std::abs(excess(other) - excess(middle)); };
    const double by_normals = change({basis_[0], middle.k, middle.angle});
    const double by_angle =
        change({{}, middle.k, start_}) + change({{}, middle.k, start_ + width_});
    const auto& channels = shot_.beam.channels_eV;
    const double band =
        channels.empty() ? 0 : std::abs(channels.back()[1] - channels[0][0]) / eV_times_A;
    const double by_k = change({{}, middle.k + band, middle.angle});
    solved_ = 3 * by_normals > std::max(by_angle, by_k) ? Solved::normal
              : by_angle > by_k                         ? Solved::angle
                                                        : Solved::k;
  }

  void add(std::vector<double>& image, double weight, auto uniform) const {
    if (crystal_.sample) { // Its point moves the photon more than these normal variables do.
      std::swap_ranges(uniform.begin() + 7, uniform.begin() + 10, uniform.end() - 3);
    }
    Draw draw{{}, 0, start_ + width_ * uniform[4], {uniform[15], uniform[16], uniform[17]}};
    // The best of the sequence's dimensions go to the variables that move the photon most.
    constexpr std::array<int, normals> order{0, 1, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
    constexpr std::array<int, normals> variable{1, 2, 0, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    for (int i = 0; i < normals; i += 2) {
      const double radius = std::sqrt(-2 * std::log(uniform[order[i]]));
      add_to(draw.normal, radius * std::cos(2 * pi * uniform[order[i + 1]]), basis_[variable[i]]);
      add_to(draw.normal, radius * std::sin(2 * pi * uniform[order[i + 1]]),
             basis_[variable[i + 1]]);
    }
    draw.k = wavenumber_at(uniform[3]);
    const auto count = [&](double density) { absorb(image, weight * density, draw, uniform[2]); };
    if (solved_ == Solved::normal) {
      count(solve_normal(draw));
    } else if (solved_ == Solved::k) {
      count(solve_k(draw));
    } else {
      count(solve_angle(draw, -1));
      count(solve_angle(draw, 1));
    }
  }

  /// The integral of L² over reciprocal space, times r_e² Φ and the scale.
  [[nodiscard]] double photons() const {
    return electron_radius_squared_m2 * shot_.beam.fluence_per_m2 * crystal_.scale *
           std::pow(crystal_.cell_count(), 2) * std::pow(pi * 0.63 / 2, 1.5) *
           std::abs(determinant(to_offset_));
  }

private:
  enum class Solved : std::uint8_t { normal, angle, k };

  /// The beam runs along -z.
  [[nodiscard]] Vec3 beam(const Normals& n) const {
    const auto [level, up] = shot_.beam.divergence_mrad;
    return unit(Vec3{1e-3 * per_fwhm * level * n[6], 1e-3 * per_fwhm * up * n[7], -1});
  }
  [[nodiscard]] Vec3 before_scan(const Normals& n) const {
    const Vec3 offset = to_offset_ * (std::sqrt(0.63 / 4) * Vec3{n[0], n[1], n[2]});
    return turned(g_ + offset, Vec3{n[3], n[4], n[5]} * mosaic_);
  }
  [[nodiscard]] Vec3 scattering(const Draw& draw) const {
    return turned(before_scan(draw.normal), draw.angle * unit(shot_.scan.axis));
  }
  [[nodiscard]] Vec3 wave(const Draw& draw) const {
    return draw.k * beam(draw.normal) + scattering(draw);
  }
  [[nodiscard]] double excess(const Draw& draw) const { return norm(wave(draw)) - draw.k; }

  /// Where the photon is at a depth, in pixels.
  [[nodiscard]] Vec3 place(const Normals& n, Vec3 direction, double depth_mm,
                           Vec3 start_mm = {}) const {
    const Vec3 from = start_mm + diagonal(1e-3 * per_fwhm * crystal_.illuminated_fwhm_um) *
                                     Vec3{n[8], n[9], n[10]};
    const Vec3 normal = panel_.normal();
    const double way = (dot(panel_.origin_mm - from, normal) + depth_mm) / dot(direction, normal);
    const Vec3 offset = from + way * direction - panel_.origin_mm;
    return {dot(offset, panel_.fast_axis) / panel_.pixel_size_mm[0],
            dot(offset, panel_.slow_axis) / panel_.pixel_size_mm[1], 0};
  }

  /// Any orthonormal basis is right. This one starts with the gradients of ε, x and y.
  void choose_basis(const Draw& middle) {
    const auto outcome = [&](const Normals& n) {
      const Draw draw{n, middle.k, middle.angle};
      const Vec3 at = place(n, unit(wave(draw)), 0);
      return Vec3{excess(draw), at.x, at.y};
    };
    std::array<Normals, normals + 3> candidates{};
    for (int i = 0; i < normals; ++i) {
      candidates[3 + i][i] = 1;
      const Vec3 gradient = outcome(candidates[3 + i]) - outcome({});
      for (int j = 0; j < 3; ++j) {
        candidates[j][i] = gradient[j];
      }
    }
    std::size_t found = 0;
    for (Normals candidate : candidates) {
      const double before = inner(candidate, candidate);
      for (std::size_t j = 0; j < 2 * found; ++j) {
        add_to(candidate, -inner(candidate, basis_[j % found]), basis_[j % found]);
      }
      if (const double left = inner(candidate, candidate);
          left > 1e-14 * before && found < normals) {
        add_to(basis_[found++], 1 / std::sqrt(left), candidate);
      }
    }
  }

  [[nodiscard]] double share_of(std::size_t source) const {
    return shot_.beam.weight(source) / total_weight_;
  }

  [[nodiscard]] double wavenumber_at(double quantile) const {
    const Beam& sources = shot_.beam;
    std::size_t i = 0;
    for (; i + 1 < sources.wavelengths_A.size() && quantile > share_of(i); ++i) {
      quantile -= share_of(i);
    }
    if (sources.channels_eV.empty()) {
      return 1 / sources.wavelengths_A[i];
    }
    const auto [low, high] = sources.channels_eV[i];
    return std::lerp(low, high, quantile / share_of(i)) / eV_times_A;
  }

  // Each of these moves the draw onto the sphere, and gives the density of ε there.

  double solve_normal(Draw& draw) const {
    double slope = 0;
    for (int iteration = 0; iteration < 3; ++iteration) {
      Draw beside = draw;
      add_to(beside.normal, 1e-3, basis_[0]);
      const double value = excess(draw);
      slope = (excess(beside) - value) / 1e-3;
      add_to(draw.normal, -value / slope, basis_[0]);
    }
    return std::exp(-std::pow(inner(draw.normal, basis_[0]), 2) / 2) / std::sqrt(2 * pi) /
           std::abs(slope);
  }

  double solve_k(Draw& draw) const {
    const Vec3 q = scattering(draw);
    const double against = -dot(q, beam(draw.normal));
    draw.k = norm2(q) / (2 * against);
    for (std::size_t i = 0; i < shot_.beam.channels_eV.size(); ++i) {
      const auto [low, high] = shot_.beam.channels_eV[i];
      if (low <= draw.k * eV_times_A && draw.k * eV_times_A < high) {
        return share_of(i) * eV_times_A / (high - low) * draw.k / against;
      }
    }
    return 0;
  }

  double solve_angle(Draw& draw, double side) const {
    const Vec3 axis = unit(shot_.scan.axis);
    const Vec3 q = before_scan(draw.normal);
    const Vec3 i = beam(draw.normal);
    const double level = dot(q, axis) * dot(i, axis);
    const double with_cosine = dot(i, q) - level;
    const double with_sine = dot(i, cross(axis, q));
    const double amplitude = std::hypot(with_cosine, with_sine);
    const double cosine = (-norm2(q) / (2 * draw.k) - level) / amplitude;
    if (std::abs(cosine) >= 1) {
      return 0;
    }
    const double middle = start_ + width_ / 2;
    const double angle = std::atan2(with_sine, with_cosine) + side * std::acos(cosine);
    draw.angle = middle + std::remainder(angle - middle, 2 * pi);
    const bool within = std::abs(draw.angle - middle) < width_ / 2;
    return within ? 1 / (width_ * amplitude * std::sqrt(1 - cosine * cosine)) : 0;
  }

  /// A photon belongs to the band of its channel's centre.
  [[nodiscard]] double attenuation_length_mm(double wavelength_A) const {
    const double own = detector_.sensor().attenuation_length_mm.value_or(0);
    if (shot_.bands.empty()) {
      return shot_.attenuation_length_mm.value_or(own);
    }
    const double centre_A = std::ranges::min(
        shot_.beam.wavelengths_A, {}, [&](double each) { return std::abs(each - wavelength_A); });
    for (const EnergyBand& band : shot_.bands) {
      if (!band.is_background && band.shortest_A <= centre_A && centre_A < band.longest_A) {
        return band.attenuation_length_mm.value_or(own);
      }
    }
    return own;
  }

  void absorb(std::vector<double>& image, double weight, const Draw& draw, double quantile) const {
    if (!(weight > 0)) {
      return;
    }
    const Vec3 direction = unit(wave(draw));
    const Sensor& sensor = detector_.sensor();
    double depth_mm = 0;
    if (sensor.thickness_mm > 0) {
      const double length = attenuation_length_mm(1 / draw.k) * dot(direction, panel_.normal());
      const double absorbed = -std::expm1(-sensor.thickness_mm / length);
      depth_mm = -length * std::log1p(-quantile * absorbed);
      weight *= absorbed;
    }
    Vec3 start_mm{};
    if (crystal_.sample) {
      const SamplePoint point = trace_in_sample(*crystal_.sample, draw.in_sample, draw.angle,
                                                direction, draw.k, norm2(g_));
      weight *= point.weight;
      start_mm = 1e-3 * point.place_um;
    }
    const Vec3 at = place(draw.normal, direction, depth_mm, start_mm);
    const auto [width, height] = panel_.size;
    if (at.x >= 0 && at.y >= 0 && at.x < static_cast<double>(width) &&
        at.y < static_cast<double>(height)) {
      const double kahn = shot_.beam.kahn_factor;
      const double polarization =
          (1 - kahn) * (1 + std::pow(dot(direction, beam(draw.normal)), 2)) / 2 +
          kahn * (1 - direction.x * direction.x);
      image[static_cast<std::int64_t>(at.y) * width + static_cast<std::int64_t>(at.x)] +=
          weight * polarization / (draw.k * draw.k);
    }
  }

  const Shot& shot_;
  const Crystal& crystal_;
  const Detector& detector_;
  const Panel& panel_;
  Vec3 g_;
  Mat3 to_offset_, mosaic_;
  double start_, width_, total_weight_ = 0;
  std::array<Normals, normals> basis_{};
  Solved solved_;
};

} // namespace

std::vector<double> trace_photons(const Detector& detector, const Shot& shot, Miller index,
                                  int count) {
  std::vector<double> image(detector.pixel_count());
  // A uniform axis with a normal angle is a normal rotation whose spread is uniform from 0 to 1.
  const auto& mosaic = shot.lattices[0].mosaic;
  const int strata = mosaic && mosaic->law == MosaicLaw::uniform_axis ? 64 : 1;
  QuasiRandom sequence;
  for (int stratum = 0; stratum < strata; ++stratum) {
    const double low = std::pow(stratum / static_cast<double>(strata), 2);
    const double high = std::pow((stratum + 1.0) / strata, 2);
    const Tracer tracer(detector, shot, index, strata == 1 ? 1 : (low + high) / 2);
    const int draws = count / strata;
    const double weight = tracer.photons() * (high - low) / draws;
    for (int i = 0; i < draws; ++i) {
      tracer.add(image, weight, sequence.next());
    }
  }
  return image;
}

} // namespace exabragg::detail
