// The part of a solid that the beam lights, and a quadrature over it. Its limits are exact along
// u, then along v for each u, and then along t, so no edge of the solid or the beam falls between
// points.
#pragma once

#include "simtbx/physics/sample.hpp"

#include <array>

namespace exabragg::physics {

class LitRegion {
public:
  EXABRAGG_INLINE LitRegion(const Solid& solid, const Pose& pose, const Profile& profile)
      : solid_(solid), pose_(pose), profile_(profile) {}

  [[nodiscard]] EXABRAGG_INLINE Interval level() const {
    const float half = solid_.support(pose_.beam_axes.x);
    return Interval{pose_.centre.x - half, pose_.centre.x + half}.within(profile_.u.lit());
  }
  [[nodiscard]] EXABRAGG_INLINE Interval upwards(float u) const {
    const auto reach = [&](float sign) {
      return sign * solid_.support_in_plane(sign * pose_.beam_axes.y, pose_.beam_axes.x,
                                            u - pose_.centre.x);
    };
    return Interval{pose_.centre.y + reach(-1), pose_.centre.y + reach(1)}.within(profile_.v.lit());
  }

private:
  const Solid& solid_;
  const Pose& pose_;
  const Profile& profile_;
};

/// Where the beam's rays are within a solid.
class Chords {
public:
  EXABRAGG_INLINE Chords(const Solid& solid, const Pose& pose)
      : pose_(pose), back_(solid, pose.upstream()), forth_(solid, pose.beam_axes.z) {}

  [[nodiscard]] EXABRAGG_INLINE Interval at(float u, float v) const {
    const float t = pose_.centre.z;
    const Point x = pose_.in_body({u, v, t});
    return {t - back_.out_from(x), t + forth_.out_from(x)};
  }

private:
  const Pose& pose_;
  Way back_, forth_;
};

/// Equal parallelepipeds that cover a lit region. They are cut at fixed u, v - shear.x u and
/// t - shear.y u - shear.z v, and so follow a needle or a plate that lies aslant.
struct Cells {
  /// A cell has two of Gauss's points along each axis.
  static constexpr int points = 8;

  Vector<int> counts;
  Point first, step, shear;

  [[nodiscard]] EXABRAGG_INLINE int count() const { return counts.x * counts.y * counts.z; }
  [[nodiscard]] EXABRAGG_INLINE int number_of(Vector<int> cell) const {
    return (cell.x * counts.y + cell.y) * counts.z + cell.z;
  }
  /// The rows are a cell's edges.
  [[nodiscard]] EXABRAGG_INLINE Matrix<float> edges() const {
    return {step.x * Point{1, shear.x, std::fma(shear.x, shear.z, shear.y)},
            step.y * Point{0, 1, shear.z},
            {0, 0, step.z}};
  }

  [[nodiscard]] EXABRAGG_INLINE Point corner_of(Vector<int> cell) const {
    const Point at = first + by_axis(step, cell.as<float>());
    const float v = std::fma(shear.x, at.x, at.y);
    return {at.x, v, at.z + shear.y * at.x + shear.z * v};
  }

  struct Weighted {
    Point x;          ///< On the solid's axes.
    float volume_um3; ///< Times the profile. It is 0 where the cell has no lit part.
  };

  /// Point `number`, counted cell by cell.
  [[nodiscard]] EXABRAGG_INLINE Weighted point(int number, const Solid& solid, const Pose& pose,
                                               const Profile& profile) const {
    const int cell = number / points;
    const int column = cell / counts.z;
    const LitRegion region(solid, pose, profile);
    const Node u = node_of(0, column / counts.y, number & 4, 0, region.level());
    const Node v =
        node_of(1, column % counts.y, number & 2, shear.x * u.place, region.upwards(u.place));
    const Node t = node_of(2, cell % counts.z, number & 1, shear.y * u.place + shear.z * v.place,
                           Chords(solid, pose).at(u.place, v.place));
    const float volume = u.part.length() * v.part.length() * t.part.length();
    if (!(volume > 0)) {
      return {};
    }
    return {pose.in_body({u.place, v.place, t.place}), volume * profile.at(u, v)};
  }

private:
  /// The outermost cells take all that lies beyond them.
  [[nodiscard]] EXABRAGG_INLINE Node node_of(int axis, int index, int upper, float shift,
                                             Interval lit) const {
    constexpr float offset = 0.21132487F;
    const float low = std::fma(static_cast<float>(index), step[axis], first[axis]) + shift;
    const Interval own = lit.within(
        {index == 0 ? lit.low : low, index == counts[axis] - 1 ? lit.high : low + step[axis]});
    return upper != 0 ? Node{own.at(1 - offset), {own.at(0.5F), own.at(1)}}
                      : Node{own.at(offset), {own.low, own.at(0.5F)}};
  }
};

/// What a cell's points bring to any spot.
struct alignas(32) LitCell {
  using Each = std::array<float, Cells::points>;

  Each x, y, z;
  Each weight;                  ///< The share of the lit volume, about.
  Each crystal_path, drop_path; ///< On the way in.
  Each dose_MGy, added_MGy;     ///< Before the exposure, and during it.
};

} // namespace exabragg::physics
