// A patch made ready for the pixels: where it counts, and how its share of a pixel is found.
#pragma once

#include "simtbx/physics/pixel_share.hpp"
#include "simtbx/spots/division.hpp"
#include "simtbx/spots/square.hpp"

namespace exabragg::spots {

/// A patch counts at least in the pixels whose centres lie in a hexagon, which is bounded along x,
/// along y, and across the patch's slope.
struct alignas(16) Outline {
  Vec3f reach; ///< Negative if there is no patch.
  float slope;

  /// Whether it touches the box that reaches `half` each way from (dx, dy), which is measured from
  /// the patch's centre.
  [[nodiscard]] EXABRAGG_INLINE bool touches(float dx, float dy, float half = 0) const {
    const float across = std::fabs(std::fma(-slope, dx, dy));
    const float margin = half == 0 ? 0 : std::fma(std::fabs(slope), half, half);
    const auto widened = [](float length, float by) { return by == 0 ? length : length + by; };
    // Without short cuts, it vectorises.
    return (static_cast<int>(std::fabs(dx) <= widened(reach.x, half)) &
            static_cast<int>(std::fabs(dy) <= widened(reach.y, half)) &
            static_cast<int>(across <= (half == 0 ? reach.z : reach.z + margin))) != 0;
  }
};

/// A patch as one square sees it, in pixels from its corner.
template <class Real> struct alignas(16) PlacedPatch {
  Outline outline;
  physics::ShareShape<Real> shape;
  Real x, y, photons;

  /// Whether it counts in the pixel with this centre.
  [[nodiscard]] EXABRAGG_INLINE bool touches(float at_x, float at_y, float half = 0) const {
    return outline.touches(at_x - static_cast<float>(x), at_y - static_cast<float>(y), half);
  }
};

/// A place on a panel, in pixels from the corner of the nearest square. float32 alone would round
/// it by up to a thousandth of a pixel.
template <class Real> struct Centre {
  Real x, y;
  std::uint32_t from; ///< A Square, as one word, which a GPU moves together with its neighbours.

  static EXABRAGG_INLINE Centre at(double x, double y) {
    const auto pixel_near = [](double place) {
      constexpr auto last = static_cast<float>(limits::panel_side);
      return static_cast<int>(
          physics::lesser(physics::greater(static_cast<float>(place), 0.0F), +last));
    };
    const Square square = Square::holding(pixel_near(x), pixel_near(y));
    return {static_cast<Real>(x - square.fast()), static_cast<Real>(y - square.slow()),
            std::uint32_t{square.row} << 16 | square.column};
  }

  [[nodiscard]] EXABRAGG_INLINE Real x_in(Square square) const {
    return beyond(static_cast<int>(from & 0xFFFF) - square.column, x);
  }
  [[nodiscard]] EXABRAGG_INLINE Real y_in(Square square) const {
    return beyond(static_cast<int>(from >> 16) - square.row, y);
  }

private:
  static EXABRAGG_INLINE Real beyond(int squares, Real pixels) {
    return std::fma(static_cast<Real>(squares), Real{Square::side}, pixels);
  }
};

/// A patch in the list of spots. A GPU's time follows its size.
template <class Real> struct alignas(16) ListedPatch {
  Outline outline;
  Centre<Real> centre;
  Real photons;
  physics::ShareShape<Real> shape;

  /// One that touches nothing.
  static EXABRAGG_INLINE ListedPatch none() { return {{{-1e30F, -1e30F, -1e30F}, 0}, {}, 0, {}}; }

  [[nodiscard]] EXABRAGG_INLINE bool touches(Square square) const {
    constexpr float middle = 0.5F * Square::side;
    return outline.touches(middle - static_cast<float>(centre.x_in(square)),
                           middle - static_cast<float>(centre.y_in(square)), middle - 0.5F);
  }
  [[nodiscard]] EXABRAGG_INLINE PlacedPatch<Real> placed_in(Square square) const {
    return {outline, shape, centre.x_in(square), centre.y_in(square), photons};
  }
};
static_assert(sizeof(ListedPatch<float>) == 48);

/// Calls use(share), with the type that finds a patch's share of a pixel as its argument's `type`.
template <class Real, class Use> EXABRAGG_INLINE void with_share(Sharpness sharpness, Use use) {
  switch (sharpness) {
  case Sharpness::order_1:
    return use(std::type_identity<physics::WideShare<1, Real>>{});
  case Sharpness::order_2:
    return use(std::type_identity<physics::WideShare<2, Real>>{});
  case Sharpness::order_3:
    return use(std::type_identity<physics::WideShare<3, Real>>{});
  default:
    return use(std::type_identity<physics::SharpShare<Real>>{});
  }
}

/// Calls use(share_at), where share_at(dx, dy) is the share of the pixel with that centre.
template <int order, class Real, class Use>
EXABRAGG_INLINE void with_formula(const physics::WideShare<order, Real>& share, Use use) {
  use([share](Real dx, Real dy) { return share.at(dx, dy); });
}
template <class Real, class Use>
EXABRAGG_INLINE void with_formula(const physics::SharpShare<Real>& share, Use use) {
  if (share.is_slim()) {
    use([share](Real dx, Real dy) { return share.from_line(dx, dy); });
  } else {
    use([share](Real dx, Real dy) { return share.from_round(dx, dy); });
  }
}

/// The patch's landing misses Ewald's sphere by √`miss2` deviations, which shortens its reach.
template <class Real>
EXABRAGG_INLINE ListedPatch<Real> outlined(physics::Patch<double> patch, double miss2,
                                           Sharpness sharpness) {
  using physics::greater, physics::root;
  constexpr double least_variance = 1e-8; // float32 could not place a narrower patch.
  patch.xx += least_variance;
  patch.yy += least_variance;
  const auto reach2 = static_cast<float>(reach_in_deviations * reach_in_deviations - miss2);
  const double slope = patch.xy * physics::reciprocal(patch.xx, static_cast<float>(patch.xx));
  const auto reach_of = [&](double variance) {
    return root(reach2 * static_cast<float>(greater(variance, 0.0))) + 0.5F;
  };
  ListedPatch<Real> made{};
  made.outline = {
      {reach_of(patch.xx), reach_of(patch.yy),
       reach_of(patch.yy - slope * patch.xy) + 0.5F * std::fabs(static_cast<float>(slope))},
      static_cast<float>(slope)};
  made.centre = Centre<Real>::at(patch.x, patch.y);
  made.photons = static_cast<Real>(patch.mass);
  with_share<Real>(sharpness,
                   [&](auto share) { made.shape = decltype(share)::type::shape_of(patch); });
  return made;
}

/// The pixels of a square that hold a patch's outline, numbered column by column. They are those of
/// its bounding box or, for a slanting patch, a shorter run about its slope in each column. It
/// counts in integers, since a GPU rounds no faster than it exponentiates.
class alignas(16) Window {
public:
  template <class Real> EXABRAGG_INLINE explicit Window(const PlacedPatch<Real>& patch) {
    using physics::greater, physics::lesser;
    const auto within = [](float value, float low, float high) {
      return static_cast<int>(lesser(greater(value, low), high));
    };
    const auto first_at = [&](float place) { return within(std::ceil(place), 0, Square::side); };
    const auto end_at = [&](float place) { return within(place + 1, 0, Square::side); };
    const auto x = static_cast<float>(patch.x) - 0.5F;
    const auto y = static_cast<float>(patch.y) - 0.5F;
    const auto [reach, slope] = patch.outline;
    left_ = first_at(x - reach.x);
    top_ = first_at(y - reach.y);
    const int boxed = greater(end_at(y + reach.y) - top_, 0);
    height_ = lesser(boxed, end_at(2 * reach.z));
    last_top_ = top_ + boxed - height_;
    count_ = greater(end_at(x + reach.x) - left_, 0) * height_;
    per_height_ =
        static_cast<int>(one * physics::reciprocal(static_cast<float>(greater(height_, 1)))) + 2;
    // Where the limits act, the run is the box, or lies wholly beyond one of its ends.
    slope_ = within(one * slope, -16 * one, 16 * one);
    const float first_top = std::fma(slope, static_cast<float>(left_) - x, y) - reach.z;
    first_top_ = within(one * first_top, -1024 * one, 1024 * one) + (1 << bits) - 1;
  }

  [[nodiscard]] EXABRAGG_INLINE int count() const { return count_; }

  struct Pixel {
    int fast, slow;
  };
  /// For a number up to count() + 64. Those from count() on are of no use.
  [[nodiscard]] EXABRAGG_INLINE Pixel pixel(int number) const {
    const int column = number * per_height_ >> bits;
    const int top = physics::greater((slope_ * column + first_top_) >> bits, top_);
    return {left_ + column, physics::lesser(top, last_top_) + number - column * height_};
  }

private:
  static constexpr int bits = 16; ///< Behind the point, in the last three members.
  static constexpr float one = 1 << bits;

  int count_, left_, top_, last_top_, height_;
  int per_height_, slope_, first_top_;
};

} // namespace exabragg::spots
