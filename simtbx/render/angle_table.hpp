// For one direction of the beam, the background's sum over the spectrum depends on the angle alone,
// so the default mode tabulates it for each shot. A step of the table in which a straight line
// could be off by more than its tolerance is marked, and rays that fall there sum the spectrum
// themselves, as all do in the exact mode.
#pragma once

#include "simtbx/device/lanes.hpp"
#include "simtbx/model/search.hpp"
#include "simtbx/scene/scene.hpp"

#include <limits>

namespace exabragg::render {

using namespace scene;

/// The pieces of one curve.
struct CurvePieces {
  const physics::CurvePiece* pieces;
  int count;

  [[nodiscard]] EXABRAGG_INLINE bool reaches(int piece, double stol) const {
    return piece < count && pieces[piece].start <= stol;
  }
  /// The piece that holds `stol`, which is `piece` or a later one, and most often no further than
  /// the next.
  [[nodiscard]] EXABRAGG_INLINE int find_from(int piece, double stol) const {
    if (!reaches(piece + 1, stol)) {
      return piece;
    }
    return reaches(piece + 2, stol)
               ? last_where(count, [&](int p) { return pieces[p].start <= stol; })
               : piece + 1;
  }
};

/// Calls visit(i, piece, channel) for each channel and each of the `halves` of a deflection. Each
/// of those follows the pieces by itself, so a GPU's threads stay in step.
template <std::size_t count, class Visit>
EXABRAGG_INLINE void follow_apart(const CurvePieces& curve, std::span<const Channel> channels,
                                  const std::array<double, count>& halves, const Visit& visit) {
  std::array<int, count> numbers{};
  std::array<physics::CurvePiece, count> pieces{};
  std::array<double, count> ends{};
  for (const Channel channel : channels) {
    for (int i = 0; i < int{count}; ++i) {
      if (const double stol = halves[i] * channel.k; stol >= ends[i]) {
        numbers[i] = curve.find_from(numbers[i], stol);
        pieces[i] = curve.pieces[numbers[i]];
        ends[i] = numbers[i] + 1 < curve.count ? curve.pieces[numbers[i] + 1].start : HUGE_VAL;
      }
      visit(i, pieces[i], channel);
    }
  }
}

/// The same for a CPU's many lanes, of which the first is the least and the last the greatest. A
/// run of channels that keeps them all within one piece needs no branches.
template <std::size_t count, class Visit>
EXABRAGG_INLINE void follow_in_runs(const CurvePieces& curve, std::span<const Channel> channels,
                                    const std::array<double, count>& halves, const Visit& visit) {
  const auto all = static_cast<int>(channels.size());
  for (int next = 0, piece = 0; next < all;) {
    piece = curve.find_from(piece, halves.front() * channels[next].k);
    const auto stays = [&](int later) {
      return !curve.reaches(piece + 1, halves.back() * channels[next + later].k);
    };
    if (!stays(0)) {
      const Channel channel = channels[next++];
      for (int i = 0; i < int{count}; ++i) {
        visit(i, curve.pieces[curve.find_from(piece, halves[i] * channel.k)], channel);
      }
      continue;
    }
    const physics::CurvePiece shared = curve.pieces[piece];
    for (const int end = next + last_where(all - next, stays) + 1; next < end; ++next) {
      const Channel channel = channels[next];
      device::each_lane<count>([&](int i) { visit(i, shared, channel); });
    }
  }
}

/// Calls visit(i, weight, piece, stol, k) for each curve, each channel and each of the `lengths` of
/// a deflection, of which the first is the least and the last the greatest.
template <std::size_t count, class Visit>
EXABRAGG_INLINE void
for_each_curve_point(const Scene& scene, Slice curves, std::span<const Channel> all, Slice spectrum,
                     const std::array<double, count>& lengths, const Visit& visit) {
  const std::span<const Channel> channels = all.subspan(spectrum.first, spectrum.count);
  std::array<double, count> halves;
  for (std::size_t i = 0; i < count; ++i) {
    halves[i] = 0.5 * lengths[i];
  }
  for (int c = curves.first; c < curves.end(); ++c) {
    const Curve curve = scene.curves[c];
    const CurvePieces own{&scene.pieces[curve.pieces.first], curve.pieces.count};
    const auto visit_in = [&](int i, const physics::CurvePiece& piece, const Channel& channel) {
      visit(i, curve.share * channel.weight, piece, halves[i] * channel.k, channel.k);
    };
    if constexpr (count > 2) {
      follow_in_runs(own, channels, halves, visit_in);
    } else {
      follow_apart(own, channels, halves, visit_in);
    }
  }
}

/// The same for all that a pencil scatters with the polarization factor: the elastic curves, and
/// then Compton's. `visit` gets the factor of the recoil after the weight.
template <std::size_t count, class Visit>
EXABRAGG_INLINE void
for_each_polarized_point(const Scene& scene, const Exposure& exposure, const Pencil& pencil,
                         const std::array<double, count>& lengths, const Visit& visit) {
  for_each_curve_point(scene, exposure.curves, scene.channels, pencil.channels, lengths,
                       [&](int i, double weight, const physics::CurvePiece& piece, double stol,
                           double k) { visit(i, weight, 1.0, piece, stol, k); });
  const double slope = exposure.compton_slope;
  for_each_curve_point(
      scene, exposure.compton_curves, scene.joined_channels, pencil.joined_channels, lengths,
      [&](int i, double weight, const physics::CurvePiece& piece, double stol, double k) {
        visit(i, weight, physics::Recoil(lengths[i], k).polarized(slope), piece, stol, k);
      });
}

/// Σ w F² over a pencil's spectrum and the curves' shares, at a deflection of `length`.
EXABRAGG_INLINE double over_spectrum(const Scene& scene, const Exposure& exposure,
                                     const Pencil& pencil, double length) {
  double sum = 0;
  for_each_polarized_point(
      scene, exposure, pencil, std::array<double, 1>{length},
      [&](int, double weight, double recoil, const physics::CurvePiece& piece, double stol,
          double) { sum = std::fma(weight * recoil, piece.intensity(stol), sum); });
  return sum;
}

/// How far the length of a deflection may be off, if its ray is in float32. Ten roundings enter it,
/// and would reach twice these if all were at their greatest.
struct LengthError {
  static constexpr float relative = 3e-7F;
  /// Times the sum of the two smaller components of the beam's direction.
  static constexpr float oblique = 2e-7F;
};

/// Fills the shots' AngleTables. A thread takes a step for each of its lanes.
struct Tabulate {
  static constexpr double tolerance = 5e-6;
  static constexpr int steps_per_thread = device::lanes_per_thread;

  Scene scene;
  int steps; ///< Of all the tables.

  EXABRAGG_FLAT KOKKOS_FUNCTION void operator()(std::int64_t thread) const {
    int place = static_cast<int>(thread) * steps_per_thread;
    for (const int end = physics::lesser(place + steps_per_thread, steps); place < end;) {
      const Exposure& exposure =
          scene.exposures[last_where(static_cast<int>(scene.exposures.size()), [&](int shot) {
            return scene.exposures[shot].table.steps.first <= place;
          })];
      const int count = physics::lesser(end, exposure.table.steps.end()) - place;
      fill(exposure, place - exposure.table.steps.first, count);
      place += count;
    }
  }

private:
  using Ends = std::array<double, std::size_t{2} * steps_per_thread>;

  /// A step's line joins two points just outside it, so it also holds for a ray that rounding has
  /// brought in from the next step.
  EXABRAGG_INLINE void fill(const Exposure& exposure, int first, int count) const {
    const AngleTable table = exposure.table;
    const double width = 1 / table.steps_per_unit;
    Ends lengths; // Each step's low end, and then its high end.
    for (int i = 0; i < steps_per_thread; ++i) {
      const double low = (first + i) * width;
      const double overlap =
          physics::lesser(2 * (LengthError::relative * low + LengthError::oblique), width / 4);
      lengths[2 * i] = physics::greater(low - overlap, 0.0);
      lengths[2 * i + 1] = low + width + overlap;
    }
    Ends values{};
    Ends bending{};
    for_each_polarized_point(scene, exposure, scene.pencils[table.pencil], lengths,
                             [&](int i, double weight, double recoil,
                                 const physics::CurvePiece& piece, double stol, double k) {
                               values[i] =
                                   std::fma(weight * recoil, piece.intensity(stol), values[i]);
                               bending[i] =
                                   std::fma(weight * 0.5 * k, piece.bending(stol), bending[i]);
                             });
    for (int i = 0; i < steps_per_thread && i < count; ++i) {
      const int low = 2 * i;
      const int high = low + 1;
      const double span = lengths[high] - lengths[low];
      const double slope = (values[high] - values[low]) / span;
      const bool straight = span / 4 * (bending[high] - bending[low]) <=
                            tolerance * physics::lesser(values[low], values[high]);
      const double value = values[low] + slope * ((first + i) * width - lengths[low]);
      scene.angle_steps[table.steps.first + first + i] = {straight ? static_cast<float>(value) : -1,
                                                          static_cast<float>(slope * width)};
    }
  }
};

/// Reads a shot's table for one pencil, at lengths in the precision `Geometry`.
template <class Geometry> class TableReader {
public:
  EXABRAGG_INLINE TableReader(const Scene& scene, const AngleTable& table, Vector<Geometry> beam)
      : steps_(&scene.angle_steps[table.steps.first]), last_(table.steps.count - 1),
        steps_per_unit_(static_cast<Geometry>(table.steps_per_unit)) {
    if constexpr (rough) {
      const Vec3f size = absolute(beam);
      const float smaller =
          size.x + size.y + size.z - physics::greater(size.x, physics::greater(size.y, size.z));
      oblique_ = LengthError::oblique / tolerance * smaller * steps_per_unit_;
    }
  }

  /// NaN beyond the table, in a marked step, and where the table is too steep for float32.
  template <std::size_t width>
  [[nodiscard]] EXABRAGG_INLINE std::array<float, width>
  at(const std::array<Geometry, width>& lengths) const {
    std::array<int, width> step;
    device::each_lane<width>([&](int l) {
      step[l] = physics::lesser(static_cast<int>(lengths[l] * steps_per_unit_), last_);
    });
    std::array<AngleStep, width> entries;
    for (std::size_t l = 0; l < width; ++l) {
      entries[l] = steps_[static_cast<unsigned>(step[l])];
    }
    std::array<float, width> values;
    device::each_lane<width>([&](int l) {
      const auto start = static_cast<Geometry>(step[l]);
      const auto beyond = static_cast<float>(std::fma(lengths[l], steps_per_unit_, -start));
      const float value = entries[l].value;
      const float rise = entries[l].rise;
      float least = 0;
      if constexpr (rough) {
        least = std::fabs(rise) * std::fma(start, LengthError::relative / tolerance, oblique_);
      }
      values[l] = ((value >= least) & (beyond <= 1)) != 0 ? std::fma(beyond, rise, value)
                                                          : std::numeric_limits<float>::quiet_NaN();
    });
    return values;
  }

private:
  static constexpr bool rough = sizeof(Geometry) == sizeof(float);
  /// The most by which a LengthError may change a value.
  static constexpr float tolerance = 2.5e-6F;

  const AngleStep* steps_;
  int last_;
  Geometry steps_per_unit_;
  float oblique_ = 0;
};

} // namespace exabragg::render
