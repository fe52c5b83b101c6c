// The body of a crystal or of a drop, and where rays leave it. It is centred on the origin of its
// own axes, and lengths are in µm.
#pragma once

#include "simtbx/physics/functions.hpp"

namespace exabragg {

/// A cylinder lies along its third axis.
enum class BodyShape : std::uint8_t { box, ellipsoid, cylinder };

} // namespace exabragg

namespace exabragg::physics {

using Point = Vector<float>;

EXABRAGG_INLINE Point by_axis(Point a, Point b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }

/// What a box has in common with a quadric that may be open along some axes, or along all.
struct Solid {
  Point half;
  Point round; ///< 1 for each axis along which the quadric is closed, and otherwise 0.

  static Solid of(BodyShape shape, Vec3 size_um) {
    const float across = shape == BodyShape::box ? 0 : 1;
    return {(0.5 * size_um).as<float>(), {across, across, shape == BodyShape::ellipsoid ? 1.F : 0}};
  }

  /// The greatest n · x over its points x.
  [[nodiscard]] EXABRAGG_INLINE float support(Point n) const {
    const Point scaled = by_axis(n, half);
    return dot(absolute(scaled), Point{1, 1, 1} - round) + root(norm2(by_axis(scaled, round)));
  }

  /// The greatest b · x over its points with a · x = c. By duality that is the least, over λ, of
  /// support(b - λ a) + λ c, which lies at a kink or at the foot of a smooth branch.
  [[nodiscard]] EXABRAGG_INLINE float support_in_plane(Point b, Point a, float c) const {
    float least = support(b);
    const auto try_with = [&](float factor) {
      least = lesser(least, std::fma(factor, c, support(multiply_add(-factor, a, b))));
    };
    for (int axis = 0; axis < 3; ++axis) {
      if (round[axis] == 0 && std::fabs(a[axis]) > 1e-6F) {
        try_with(b[axis] * reciprocal(a[axis]));
      }
    }
    const Point round_a = by_axis(by_axis(a, half), round);
    const Point round_b = by_axis(by_axis(b, half), round);
    const float end = round.z == 0 ? a.z * half.z : 0;
    for (int side = 0; side < (end == 0 ? 1 : 2); ++side) {
      const float rest = side == 0 ? c - end : c + end;
      if (const float room = norm2(round_a) - rest * rest; room > 1e-6F * norm2(round_a)) {
        try_with((dot(round_a, round_b) - rest * root(norm2(cross(round_a, round_b)) / room)) /
                 norm2(round_a));
      }
    }
    return least;
  }
};

/// Rays of one direction through a solid. It has no branch, so that loops over points vectorise.
class Way {
public:
  Way() = default;
  EXABRAGG_INLINE Way(const Solid& solid, Point direction) {
    const auto per = [](float part) { return reciprocal(greater(std::fabs(part), 1e-9F)); };
    const Point steps{per(direction.x), per(direction.y), per(direction.z)};
    slopes_ = {-std::copysign(steps.x, direction.x), -std::copysign(steps.y, direction.y),
               -std::copysign(steps.z, direction.z)};
    from_centre_ = by_axis(steps, solid.half);
    per_radius_ = by_axis(solid.round, {reciprocal(solid.half.x), reciprocal(solid.half.y),
                                        reciprocal(solid.half.z)});
    scaled_ = by_axis(direction, per_radius_);
    scaled2_ = norm2(scaled_) + 1e-24F;
    per_scaled2_ = reciprocal(scaled2_);
  }

  /// How far on from `x` the ray leaves. On a line that misses, the ways back and forth add up to
  /// 0 or less.
  [[nodiscard]] EXABRAGG_INLINE float out_from(Point x) const {
    const Point place = by_axis(x, per_radius_);
    const float along = dot(place, scaled_);
    const float room = std::fma(along, along, scaled2_ * (1 - norm2(place)));
    return lesser(
        lesser(std::fma(x.x, slopes_.x, from_centre_.x), std::fma(x.y, slopes_.y, from_centre_.y)),
        lesser(std::fma(x.z, slopes_.z, from_centre_.z),
               (root(greater(room, 0.0F)) - along) * per_scaled2_));
  }

private:
  Point slopes_, from_centre_, per_radius_, scaled_;
  float scaled2_, per_scaled2_;
};

} // namespace exabragg::physics
