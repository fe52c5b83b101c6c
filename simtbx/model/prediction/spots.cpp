// Each mosaic domain, beam direction and scan angle gives a reflection some cones of rays, and a
// box bounds them all. Where there are many of those, a few stand for the rest, and the reflection
// may turn by the largest angle to one of the few. A distribution adds its reach to that angle.
#include "simtbx/model/error.hpp"
#include "simtbx/model/prediction.hpp"
#include "simtbx/model/prediction/shell.hpp"
#include "simtbx/model/prediction/targets.hpp"
#include "simtbx/model/sample.hpp"

#include <algorithm>
#include <tuple>

namespace exabragg {

using namespace detail;

namespace {

constexpr double radians_per_degree = pi / 180;
/// A Gaussian is down to 1e-5 at so many deviations.
constexpr double deviations = 4.8;

/// The radius ρ of a spot. Round and square spots have tails beyond any.
double rho_of(Shape shape) {
  switch (shape) {
  case Shape::gauss:
    return deviations * std::sqrt(gauss_width2) / 2;
  case Shape::tophat:
    return std::sqrt(tophat_rim) + 1e-3;
  default:
    return 3;
  }
}

double greatest_row_sum(const Mat3& m) {
  const auto sum = [](Vec3 row) { return dot(absolute(row), Vec3{1, 1, 1}); };
  return std::max({sum(m.x), sum(m.y), sum(m.z)});
}

/// The most that `m` lengthens a vector, rounded up by at most 2 %: Gershgorin's bound on (mᵀm)⁸.
double stretch_of(const Mat3& m) {
  Mat3 power = transpose(m) * m;
  for (int i = 0; i < 3; ++i) {
    power = power * power;
  }
  return std::pow(greatest_row_sum(power), 1.0 / 16);
}

/// The square of how far apart two unit vectors are, or how far apart two rotations can take one.
double distance2(Vec3 a, Vec3 b) { return norm2(a - b); }
double distance2(const Mat3& a, const Mat3& b) {
  return (norm2(a.x - b.x) + norm2(a.y - b.y) + norm2(a.z - b.z)) / 2;
}

/// Some directions or rotations that stand for all of a list.
template <class T> struct Cover {
  std::vector<T> chosen;
  double slack = 0;  ///< None of the list is at a greater angle from all that were chosen.
  double spread = 0; ///< None is at a greater angle from the first.

  /// Chooses the farthest in turn, until there are `most` or the slack is below `enough`.
  Cover(const std::vector<T>& all, std::size_t most, double enough) {
    std::vector<double> distances2(all.size(), HUGE_VAL);
    std::size_t farthest = 0;
    do {
      chosen.push_back(all[farthest]);
      for (std::size_t i = 0; i < all.size(); ++i) {
        distances2[i] = std::min(distances2[i], distance2(all[i], chosen.back()));
      }
      farthest =
          static_cast<std::size_t>(std::ranges::max_element(distances2) - distances2.begin());
      slack = 2 * std::asin(std::min(std::sqrt(distances2[farthest]) / 2, 1.0));
      spread = std::max(spread, slack);
    } while (chosen.size() < most && slack > enough);
  }
};

/// The range of wavenumbers and the directions of the sources that have any weight.
struct Illumination {
  double k_low = HUGE_VAL, k_high = 0;
  std::vector<Vec3> directions;

  explicit Illumination(const Beam& beam) {
    for (std::size_t source = 0; source < beam.wavelengths_A.size(); ++source) {
      if (beam.weight(source) > 0) {
        const auto [low, high] = beam.wavenumbers(source);
        k_low = std::min(k_low, low);
        k_high = std::max(k_high, high);
        if (directions.empty() || beam.directions.size() > 1) {
          directions.push_back(unit(beam.direction(source)));
        }
      }
    }
  }
};

/// Sorts the spots of one lattice, and joins those that differ only in their bounds.
void merge(std::vector<PredictedSpot>& spots) {
  const auto key = [](const PredictedSpot& spot) {
    return std::tuple(spot.index.x, spot.index.y, spot.index.z, spot.passage, spot.box.panel);
  };
  std::ranges::sort(spots, {}, key);
  // A reflection that turns round has one passage, wherever else it was seen.
  for (auto latest = spots.rbegin(); latest != spots.rend();) {
    const auto beyond = std::find_if(latest, spots.rend(), [&](const PredictedSpot& spot) {
      return spot.index != latest->index;
    });
    if (latest->passage == Passage::either) {
      std::for_each(latest, beyond, [](PredictedSpot& spot) { spot.passage = Passage::either; });
      std::ranges::sort(beyond.base(), latest.base(), {}, key);
    }
    latest = beyond;
  }
  std::size_t kept = 0;
  for (const PredictedSpot& spot : spots) {
    if (kept == 0 || key(spot) != key(spots[kept - 1])) {
      spots[kept++] = spot;
      continue;
    }
    PixelBox& box = spots[kept - 1].box;
    box = {box.panel, std::min(box.fast_begin, spot.box.fast_begin),
           std::max(box.fast_end, spot.box.fast_end), std::min(box.slow_begin, spot.box.slow_begin),
           std::max(box.slow_end, spot.box.slow_end)};
  }
  spots.resize(kept);
}

/// The semi-axes of an ellipsoid about the origin, within which photons scatter.
Vec3 source_reach_mm(const Crystal& crystal) {
  const double sample_um = crystal.sample ? crystal.sample->source().reach_um : 0;
  return 1e-3 * multiply_add(deviations / fwhm_per_sigma, crystal.illuminated_fwhm_um,
                             Vec3{sample_um, sample_um, sample_um});
}

class LatticePredictor {
public:
  LatticePredictor(const Shot& shot, const Detector& detector, const Illumination& illumination,
                   int lattice)
      : lattice_(lattice), crystal_(shot.lattices[static_cast<std::size_t>(lattice)]),
        scan_(shot.scan), targets_(detector, shot.detector_shift_mm, source_reach_mm(crystal_)),
        leeway_{illumination.k_low, illumination.k_high,
                rho_of(crystal_.shape) *
                    stretch_of(inverse(crystal_.spot_metric() * crystal_.cell())),
                0, 0},
        directions_(illumination.directions, 9, negligible_angle()),
        domains_(crystal_.mosaic_rotations, 64, negligible_angle()) {
    const Vec3 spread = radians_per_degree * crystal_.mosaic.value_or(Mosaic{}).spread_deg;
    const double mosaic = deviations * std::max({spread.x, spread.y, spread.z});
    const double divergence =
        deviations * 1e-3 * std::ranges::max(shot.beam.divergence_mrad) / fwhm_per_sigma;
    leeway_.divergence = divergence + directions_.slack;
    leeway_.turn = std::hypot(mosaic, divergence) + directions_.slack + domains_.slack;
    limit_resolution(shot.d_min_A);
    divide_scan();
  }

  std::vector<PredictedSpot> predict() {
    std::size_t merged = 1 << 16;
    for (std::int64_t step = 0; step < scan_.step_count(); ++step) {
      bases_.clear();
      const Mat3 turn = scan_.rotation_at(step);
      for (const Mat3& domain : domains_.chosen) {
        bases_.push_back(turn * domain * inverse(crystal_.cell()));
      }
      for (const Vec3 beam : directions_.chosen) {
        // The first domain picks the candidates for all of them.
        const Shell shell{beam, leeway_.k_low, leeway_.k_high, reach_of_all(q_max_), q_max_};
        for (const Miller index : indices_in(shell, bases_.front())) {
          add_spots(index, beam);
        }
        if (spots_.size() > 2 * merged) {
          merge(spots_);
          merged = std::max(merged, spots_.size());
        }
      }
    }
    merge(spots_);
    return std::move(spots_);
  }

private:
  /// A turn by less than this makes no box much larger.
  [[nodiscard]] double negligible_angle() const { return 0.02 * leeway_.radius / leeway_.k_high; }
  /// How far a reflection of this length reaches from where the first domain has it.
  [[nodiscard]] double reach_of_all(double length) const {
    return leeway_.reach(length) + domains_.spread * length;
  }

  void limit_resolution(std::optional<double> d_min_A) {
    double deflection = 0;
    for (const Vec3 beam : directions_.chosen) {
      deflection = std::max(deflection, targets_.greatest_deflection(beam));
    }
    q_max_ = leeway_.k_high * std::min(deflection + leeway_.divergence, 2.0);
    q_max_ = d_min_A ? std::min(q_max_, 1 / *d_min_A) : q_max_;
    // A listed matrix may be a little off a rotation, and then also changes lengths.
    double distortion2 = 0;
    for (const Mat3& domain : crystal_.mosaic_rotations) {
      distortion2 = std::max(distortion2, 2 * distance2(transpose(domain) * domain, identity));
    }
    leeway_.radius += 2 * std::sqrt(distortion2) * q_max_;
    q_max_ += leeway_.radius;
  }

  void divide_scan() {
    constexpr double most_steps = 720;
    scan_.width_deg = std::clamp(scan_.width_deg, -360.0, 360.0);
    const double width = radians_per_degree * std::abs(scan_.width_deg);
    const double step = std::max(0.1 * radians_per_degree, leeway_.reach(q_max_) / q_max_ / 2);
    const double steps = std::clamp(std::ceil(width / step), 1.0, most_steps);
    scan_.steps = static_cast<std::int64_t>(steps);
    leeway_.turn += width / steps / 2;
  }

  [[nodiscard]] Passage passage_of(Vec3 g, Vec3 beam) const {
    const double rise = dot(unit(scan_.axis), cross(g, beam));
    if (scan_.width_deg == 0 || std::abs(rise) <= reach_of_all(norm(g))) {
      return Passage::either;
    }
    return rise < 0 ? Passage::entering : Passage::leaving;
  }

  void add_spots(Miller index, Vec3 beam) {
    cones_.clear();
    for (const Mat3& basis : bases_) {
      add_cones(cones_, basis * index.as<double>(), beam, leeway_);
    }
    if (cones_.empty()) {
      return;
    }
    boxes_.clear();
    targets_.add_boxes(boxes_, cones_);
    if (const std::size_t room = 2 * (spots_.size() + boxes_.size());
        room > 2 * spots_.capacity() && room > std::size_t{1} << 20) {
      limits::require_memory("predicting the spots to sampling.d_min_A",
                             static_cast<double>(room * sizeof(PredictedSpot)),
                             limits::host_memory_bytes());
    }
    const Passage passage = passage_of(bases_.front() * index.as<double>(), beam);
    for (const PixelBox& box : boxes_) {
      spots_.push_back({lattice_, index, passage, box});
    }
  }

  int lattice_;
  const Crystal& crystal_;
  Scan scan_;
  Targets targets_;
  Leeway leeway_;
  Cover<Vec3> directions_;
  Cover<Mat3> domains_;
  double q_max_ = 0;

  std::vector<Mat3> bases_; ///< These take an index to its reflection, in each chosen domain.
  std::vector<Cone> cones_;
  std::vector<PixelBox> boxes_;
  std::vector<PredictedSpot> spots_;
};

} // namespace

std::vector<PredictedSpot> predict_spots(const Shot& shot, const Detector& detector) {
  validate_geometry(shot);
  validate_shift(shot, detector);
  const Illumination illumination(shot.beam);
  std::vector<PredictedSpot> spots;
  for (int lattice = 0; lattice < std::ssize(shot.lattices); ++lattice) {
    const auto found = LatticePredictor(shot, detector, illumination, lattice).predict();
    spots.insert(spots.end(), found.begin(), found.end());
  }
  return spots;
}

} // namespace exabragg
