#include "simtbx/model/halo_samples.hpp"

#include "simtbx/model/dose.hpp"
#include "simtbx/model/error.hpp"
#include "simtbx/model/even_points.hpp"
#include "simtbx/model/outlook.hpp"

#include <algorithm>
#include <tuple>

namespace exabragg::detail {
namespace {

// Lengths are in widths of a halo. A blur of deviation s along one axis changes it by about s² in
// L2. The rules for counts are fitted to the error in its transform, exp(-|k|), to keep that of the
// outermost halo under 2 %.
constexpr double unseen_deviation = 0.07;
constexpr double uniform_deviation = 0.28867513459481287; // 1 / √12
constexpr double most_orientations = 1e6, most_rays = 1e4;

/// Between the samples of a line. A long one smooths its own ripple.
double spacing_for(double length) { return std::min(0.27 + 0.06 * length, 0.8); }
double samples_for(double length) { return std::max(std::ceil(length / spacing_for(length)), 1.0); }

using Offsets = std::array<Vec3, 2>;

/// Independent random vectors that add up to offsets: rotations, tilts or shifts.
class Blurs {
public:
  /// `step` is one deviation, which moves a halo by `widths`. It adds to offset `target`.
  void add(Law law, int target, Vec3 step, double widths) {
    if (widths > unseen_deviation) {
      const auto place =
          std::ranges::find_if(all_, [&](const Blur& b) { return b.widths < widths; });
      all_.insert(place, {law, target, step, widths});
    }
  }

  /// The samples that they need, alone or together with `other` offsets.
  [[nodiscard]] double count(const Blurs& other = {}) const {
    const auto [own_cloud, own_line] = extent();
    const auto [cloud, line] = other.extent();
    const double wide = std::hypot(own_cloud, cloud);
    const double wanted =
        200 * wide * wide * (1 + std::min(wide, 2.0)) + (own_line + line) * (1.2 + 35 * wide) + 1;
    return all_.empty() ? 1 : 2 * std::max(std::ceil(wanted / 2), static_cast<double>(all_.size()));
  }

  /// So many or a few more, of which the second half mirrors the first. Without any blur there is
  /// one.
  [[nodiscard]] std::vector<Offsets> offsets(double count) const {
    if (all_.empty()) {
      return {{}};
    }
    std::vector<Law> laws(all_.size());
    std::ranges::transform(all_, laws.begin(), &Blur::law);
    const auto columns = even_points(laws, std::llround(count));
    std::vector<Offsets> found(columns[0].size());
    for (std::size_t variable = 0; variable < all_.size(); ++variable) {
      for (std::size_t i = 0; i < found.size(); ++i) {
        Vec3& offset = found[i][all_[variable].target];
        offset = multiply_add(columns[variable][i], all_[variable].step, offset);
      }
    }
    return found;
  }

private:
  struct Blur {
    Law law;
    int target;
    Vec3 step;
    double widths;
  };

  /// The greatest deviation of a cloud, and the length of a line that stands alone.
  [[nodiscard]] std::array<double, 2> extent() const {
    const bool has_line = std::ranges::count(all_, Law::uniform, &Blur::law) == 1;
    double cloud = 0;
    double line = 0;
    for (const Blur& blur : all_) {
      double& widest = has_line && blur.law == Law::uniform ? line : cloud;
      widest = std::max(widest, blur.law == Law::mixed ? 1.3 * blur.widths : blur.widths);
    }
    return {cloud, line / uniform_deviation};
  }

  std::vector<Blur> all_; ///< The widest is first.
};

Mat3 rotation_by(Vec3 vector) {
  return vector == Vec3{} ? identity : rotation(unit(vector), norm(vector));
}

/// A piece of a source's channel, or several that have been joined.
struct Line {
  std::size_t source;
  double weight, k, variance;

  [[nodiscard]] Line with(const Line& other) const {
    const double share = other.weight / (weight + other.weight);
    const double gap = other.k - k;
    return {source, weight + other.weight, k + share * gap,
            (1 - share) * (variance + share * gap * gap) + share * other.variance};
  }
};

/// The samples of one lattice.
class Sampler {
public:
  Sampler(const Shot& shot, const Crystal& crystal, const Detector& detector,
          const StructureFactors& amplitudes)
      : shot_(shot), crystal_(crystal), amplitudes_(amplitudes), sensor_(detector.sensor()),
        outlook_(outlook_of(shot, detector)) {
    const Vec3 gamma = crystal.diffuse.value_or(Diffuse{}).gamma_A;
    gamma_A_ = std::max({gamma.x, gamma.y, gamma.z});
    const double k = 1 / std::ranges::min(shot.beam.wavelengths_A);
    const double reach = std::min(k * outlook_.deflection, listed_reach(shot, crystal, amplitudes));
    // Halos that overlap widely show the model's steps, halfway between reflections.
    const double longest_edge_A =
        std::max({norm(crystal.a_A), norm(crystal.b_A), norm(crystal.c_A)});
    const double per_width = 2 * pi * std::max(gamma_A_, 0.7 * longest_edge_A);
    per_ray_ = per_width * k;
    per_turn_ = per_width * reach;
    add_turns();
    add_rays();
    add_pixel(detector.panels());
  }

  [[nodiscard]] HaloCounts counts() const {
    const auto listed = static_cast<double>(crystal_.mosaic_rotations.size());
    const std::int64_t oversample =
        within("sub-pixels along each axis", oversample_, limits::picked_oversample);
    const std::int64_t rays = within("rays", rays_.count(), most_rays);
    return {oversample, within("layers", layers(), limits::layers),
            within("orientations", listed * turns_for(rays_.count()),
                   std::max(most_orientations, listed)),
            rays, std::ssize(lines())};
  }

  /// `base` is the shot without its lattices and backgrounds.
  void add_parts(Shot base, std::vector<Shot>& parts) const {
    const HaloCounts counted = counts();
    base.oversample = counted.oversample;
    base.layers = counted.layers;
    base.beam = beam();
    const std::vector<Offsets> rays = rays_.offsets(rays_.count());
    const auto ray_count = static_cast<double>(rays.size());
    const double each = turns_for(ray_count);
    const std::size_t sets = each < turns_.count() ? rays.size() : 1;
    const std::vector<Offsets> turns = turns_.offsets(each * static_cast<double>(sets));
    for (std::size_t i = 0; i < rays.size(); ++i) {
      const auto [tilt, origin_mm] = rays[i];
      Shot& part = parts.emplace_back(base);
      part.lattices = {lattice(turns, i % sets, sets)};
      part.beam.fluence_per_m2 /= ray_count;
      for (Vec3& direction : part.beam.directions) {
        direction = unit(direction) + tilt;
      }
      part.detector_shift_mm = part.detector_shift_mm - origin_mm - 1e-3 * source().middle_um;
    }
  }

private:
  [[nodiscard]] Sample::Source source() const {
    return crystal_.sample ? crystal_.sample->source() : Sample::Source{};
  }

  [[nodiscard]] std::int64_t within(std::string_view what, double count, double most) const {
    if (count > most) {
      refuse("diffuse.gamma_A = ", gamma_A_, " makes halos so sharp that they would need ", count,
             ' ', what, ", and no more than ", most, " are picked: give a shorter length, or ",
             "sampling.method = \"discrete\" with numbers of your own");
    }
    return std::llround(count);
  }

  /// The orientations of one ray. Where that saves work, the rays share out one larger set.
  [[nodiscard]] double turns_for(double rays) const {
    constexpr double margin = 3; // Two sets that are joined are less even than one.
    return std::min(2 * std::ceil(margin * turns_.count(rays_) / (2 * rays)), turns_.count());
  }

  /// The first offset is the scan's, and the second the mosaic's.
  void add_turns() {
    constexpr double radians_per_degree = pi / 180;
    const double scan = uniform_deviation * radians_per_degree * std::abs(shot_.scan.width_deg);
    turns_.add(Law::uniform, 0, scan * unit(shot_.scan.axis), scan * per_turn_);
    const Mosaic mosaic = crystal_.mosaic.value_or(Mosaic{});
    const bool is_normal = mosaic.law == MosaicLaw::normal;
    for (int axis = 0; axis < 3; ++axis) {
      const double spread =
          radians_per_degree * mosaic.spread_deg[axis] / (is_normal ? 1 : std::sqrt(3.0));
      turns_.add(is_normal ? Law::normal : Law::mixed, 1, spread * unit(mosaic.axes[axis]),
                 spread * per_turn_);
    }
  }

  /// The first offset tilts the beam, and the second moves the point from which photons scatter.
  void add_rays() {
    const Vec3 beam = unit(shot_.beam.direction(0));
    const std::array<Vec3, 2> across = divergence_axes(beam);
    for (std::size_t i = 0; i < across.size(); ++i) {
      const double tilt = 1e-3 * shot_.beam.divergence_mrad[i] / fwhm_per_sigma;
      rays_.add(Law::normal, 0, tilt * across[i], tilt * per_ray_);
    }
    for (int axis = 0; axis < 3; ++axis) {
      const double shift_mm = 1e-3 * (crystal_.illuminated_fwhm_um[axis] / fwhm_per_sigma +
                                      source().deviations_um[axis]);
      // A shift along the beam shows only as sin 2θ.
      const double seen =
          std::min(norm(cross(identity[axis], beam)) + per_turn_ / (per_ray_ + 1e-300), 1.0);
      rays_.add(Law::normal, 1, shift_mm * identity[axis],
                seen * shift_mm / outlook_.nearest_mm * per_ray_);
    }
  }

  /// Where all pixels are alike, a place within them is a shift of the detector, which the rays may
  /// take with fewer samples than a grid.
  void add_pixel(std::span<const Panel> panels) {
    const double length = outlook_.pixel_angle * per_ray_;
    oversample_ = samples_for(length);
    const auto sides_of = [](const Panel& panel) {
      return Offsets{panel.pixel_size_mm[0] * panel.fast_axis,
                     panel.pixel_size_mm[1] * panel.slow_axis};
    };
    const Offsets sides = sides_of(panels.front());
    const auto is_alike = [&](const Panel& panel) {
      const auto is_near = [](Vec3 a, Vec3 b) {
        return std::min(norm(a - b), norm(a + b)) < 0.02 * norm(a);
      };
      const auto [fast, slow] = sides_of(panel);
      return (is_near(fast, sides[0]) && is_near(slow, sides[1])) ||
             (is_near(fast, sides[1]) && is_near(slow, sides[0]));
    };
    Blurs joined = rays_;
    for (const Vec3 side : sides) {
      joined.add(Law::uniform, 1, uniform_deviation * side, uniform_deviation * length);
    }
    if (joined.count() <= std::min(oversample_ * oversample_ * rays_.count(), most_rays) &&
        oversample_ > 1 && std::ranges::all_of(panels, is_alike)) {
      rays_ = std::move(joined);
      oversample_ = 1;
    }
  }

  [[nodiscard]] double layers() const {
    if (sensor_.thickness_mm == 0) {
      return 1;
    }
    // A depth turns a ray most at an incidence of 45°.
    const double cosine = std::max(outlook_.least_incidence, std::sqrt(0.5));
    const double per_mm = cosine * std::sqrt(1 - cosine * cosine) / outlook_.nearest_mm * per_ray_;
    const double length_mm =
        shot_.attenuation_length_mm.value_or(sensor_.attenuation_length_mm.value_or(0));
    const double deviation = per_mm * std::min(uniform_deviation * sensor_.thickness_mm, length_mm);
    const double spacing = spacing_for(deviation / uniform_deviation);
    return deviation < uniform_deviation * spacing
               ? 1
               : std::ceil(per_mm * sensor_.thickness_mm / spacing);
  }

  /// Wide channels are cut, and then neighbours that have one direction and table are joined.
  [[nodiscard]] std::vector<Line> lines() const {
    const Beam& beam = shot_.beam;
    const double per_k = per_turn_ * std::ranges::max(beam.wavelengths_A) + 1e-300;
    std::vector<Line> channels;
    std::optional<Line> all;
    for (std::size_t source = 0; source < beam.wavelengths_A.size(); ++source) {
      if (const auto [low, high] = beam.wavenumbers(source); beam.weight(source) > 0) {
        channels.push_back({source, beam.weight(source), (low + high) / 2,
                            std::pow(uniform_deviation * (high - low), 2)});
        all = all ? all->with(channels.back()) : channels.back();
      }
    }
    const double spread = std::sqrt(all.value_or(Line{}).variance) * per_k;
    const double deviation = uniform_deviation * spacing_for(spread / uniform_deviation) / per_k;
    const auto kind_of = [&](const Line& line) {
      const Vec3 direction = beam.direction(line.source);
      return std::tuple(direction.x, direction.y, direction.z,
                        amplitudes_.tables() > 1 ? beam.table(line.source) : 0);
    };
    std::ranges::stable_sort(channels, {},
                             [&](const Line& line) { return std::pair(kind_of(line), line.k); });
    std::vector<Line> joined;
    for (const Line& channel : channels) {
      const double pieces = std::max(std::ceil(std::sqrt(channel.variance) / deviation), 1.0);
      const std::int64_t count =
          within("channels", pieces + static_cast<double>(joined.size()), limits::sources) -
          std::ssize(joined);
      const double width = std::sqrt(channel.variance) / uniform_deviation / pieces;
      for (std::int64_t i = 0; i < count; ++i) {
        const Line piece{channel.source, channel.weight / pieces,
                         channel.k + width * (static_cast<double>(i) - (pieces - 1) / 2),
                         channel.variance / (pieces * pieces)};
        if (!joined.empty() && kind_of(joined.back()) == kind_of(piece) &&
            joined.back().with(piece).variance <= deviation * deviation) {
          joined.back() = joined.back().with(piece);
        } else {
          joined.push_back(piece);
        }
      }
    }
    return joined;
  }

  [[nodiscard]] Beam beam() const {
    const Beam& given = shot_.beam;
    Beam made = given;
    made.wavelengths_A = made.weights = {};
    made.directions.clear();
    made.tables.clear();
    made.channels_eV.clear();
    made.divergence_mrad = {};
    for (const Line& line : lines()) {
      // The end channels reach past the energies that f' and f" must cover.
      const bool is_covered =
          std::ranges::all_of(amplitudes_.groups(), [&](const Dispersion& group) {
            return group.covers(eV_times_A * line.k);
          });
      made.wavelengths_A.push_back(is_covered ? 1 / line.k : given.wavelengths_A[line.source]);
      made.weights.push_back(line.weight);
      made.directions.push_back(given.direction(line.source));
      made.tables.push_back(given.table(line.source));
    }
    return made;
  }

  /// Its rotations have the scan's turn from the middle of the frame, as well as the mosaic. It
  /// takes one of so many `sets` of the mirrored pairs of `turns`.
  [[nodiscard]] Crystal lattice(std::span<const Offsets> turns, std::size_t set,
                                std::size_t sets) const {
    Crystal made = crystal_;
    made.mosaic.reset();
    made.illuminated_fwhm_um = {};
    made.b_factor_A2 += crystal_.sample ? rough_fading_A2(*crystal_.sample) : 0;
    made.mosaic_rotations.clear();
    const std::size_t pairs = (turns.size() + 1) / 2;
    for (std::size_t i = 0; i < turns.size(); ++i) {
      if (i % pairs % sets != set) {
        continue;
      }
      const auto [scan, mosaic] = turns[i];
      const Mat3 last = rotation_by(scan);
      const Mat3 first = rotation_by(mosaic);
      for (const Mat3& listed : crystal_.mosaic_rotations) {
        made.mosaic_rotations.push_back(last * listed * first);
      }
    }
    return made;
  }

  const Shot& shot_;
  const Crystal& crystal_;
  const StructureFactors& amplitudes_;
  Sensor sensor_;
  Outlook outlook_;
  double gamma_A_ = 0, oversample_ = 1;
  double per_ray_ = 0, per_turn_ = 0; ///< For a radian of a ray, and of the crystal.
  Blurs turns_, rays_;
};

} // namespace

HaloCounts halo_counts(const Shot& shot, const Crystal& crystal, const Detector& detector,
                       const StructureFactors& amplitudes) {
  return Sampler(shot, crystal, detector, amplitudes).counts();
}

std::vector<Shot> sampled_halos(const Shot& shot, const Detector& detector,
                                const StructureFactors& amplitudes) {
  Shot base = shot;
  base.lattices.clear();
  base.backgrounds.clear();
  base.flicker.reset();
  base.method = Method::discrete;
  base.scan.steps = 1;
  base.halos_alone = true;
  std::vector<Shot> parts;
  for (const Crystal& crystal : shot.lattices) {
    if (crystal.diffuse) {
      Sampler(shot, crystal, detector, amplitudes).add_parts(base, parts);
    }
  }
  return parts;
}

} // namespace exabragg::detail
