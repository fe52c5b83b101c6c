// A crystal in its drop: what they absorb, the dose that a point takes, and how it then fades.
// The beam's frame has u level, v up and t along the beam, in µm from the laboratory's origin.
#pragma once

#include "simtbx/physics/profile.hpp"
#include "simtbx/physics/solid.hpp"

namespace exabragg::physics {

/// A number for the crystal, and one for the drop round it.
struct InEach {
  float crystal, drop;
};

/// `paths` end at the surfaces of the two, so the drop's includes the crystal's.
EXABRAGG_INLINE float opacity(InEach per_um, InEach paths) {
  return std::fma(per_um.crystal - per_um.drop, paths.crystal, per_um.drop * paths.drop);
}

/// The mean of exp(-x) from `first` to `first` + `added`. A spot's intensity is left with this
/// share of itself, for x = β D / 2d², while the dose D rises evenly.
EXABRAGG_INLINE float mean_decay(float first, float added) {
  const float more = greater(added, 1e-6F);
  return decay(first) * loss(more) * reciprocal(more);
}

/// The two share their centre and their axes. Without a drop they are the same.
struct Solids {
  Solid crystal, drop;
};

/// The ways out of both solids, in one direction.
class Ways {
public:
  Ways() = default;
  EXABRAGG_INLINE Ways(const Solids& solids, Point direction)
      : crystal_(solids.crystal, direction), drop_(solids.drop, direction) {}

  /// `x` is in the crystal.
  [[nodiscard]] EXABRAGG_INLINE InEach out_from(Point x) const {
    return {greater(crystal_.out_from(x), 0.0F), greater(drop_.out_from(x), 0.0F)};
  }

private:
  Way crystal_, drop_;
};

/// Where the sample is at one moment.
struct Pose {
  Matrix<float> beam_axes; ///< The rows are u, v and t, on the solids' axes.
  Point centre;

  [[nodiscard]] EXABRAGG_INLINE Point in_beam(Point x) const { return beam_axes * x + centre; }
  [[nodiscard]] EXABRAGG_INLINE Point in_body(Point r) const { return (r - centre) * beam_axes; }
  [[nodiscard]] EXABRAGG_INLINE Point upstream() const { return -1.0F * beam_axes.z; }
};

/// A part of the sweep that is so short that each point of the sample moves in a straight line.
struct Stretch {
  Pose from, to;
  Ways upstream;  ///< At its middle.
  float dose_MGy; ///< Of a point that nothing shades, where the profile is 1.

  /// The dose that the point `x` of the crystal takes. `per_um` attenuates the beam.
  [[nodiscard]] EXABRAGG_INLINE float dose_at(Point x, const Profile& profile,
                                              InEach per_um) const {
    constexpr float most_pieces = 16;
    const Point start = from.in_beam(x);
    const Point way = to.in_beam(x) - start;
    const auto lit_along = [](const Profile::Axis& axis, float place, float step) {
      const float per_step = reciprocal(greater(std::fabs(step), 1e-20F));
      const float ahead = step < 0 ? -place : place;
      return Interval{(-axis.half - ahead) * per_step, (axis.half - ahead) * per_step};
    };
    const Interval lit = Interval{0, 1}
                             .within(lit_along(profile.u, start.x, way.x))
                             .within(lit_along(profile.v, start.y, way.y));
    if (lit.empty()) {
      return 0;
    }
    const float details =
        greater(std::fabs(way.x) * profile.u.per_detail, std::fabs(way.y) * profile.v.per_detail);
    const int pieces = 1 + static_cast<int>(lesser(lit.length() * details, most_pieces - 1));
    const float share = reciprocal(static_cast<float>(pieces));
    float fluence = 0;
    for (int i = 0; i < pieces; ++i) {
      const float time = lit.at((static_cast<float>(i) + 0.5F) * share);
      const auto node = [&](float place, float step) {
        const float middle = std::fma(time, step, place);
        const float half = 0.5F * share * lit.length() * std::fabs(step);
        return Node{middle, {middle - half, middle + half}};
      };
      fluence += profile.at(node(start.x, way.x), node(start.y, way.y));
    }
    return dose_MGy * lit.length() * share * fluence * decay(opacity(per_um, upstream.out_from(x)));
  }
};

} // namespace exabragg::physics
