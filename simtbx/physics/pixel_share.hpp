// The share of a two-dimensional Gaussian that falls in a pixel, and its derivatives. The pixel is
// the unit square whose centre is (dx, dy) from the Gaussian's.
#pragma once

#include "simtbx/physics/scattering.hpp"

namespace exabragg::physics {

/// The derivatives of a share by a patch's members. That by the mass, which is the share itself, is
/// left at 0.
using ShareDerivatives = Patch<float>;

/// Each way to find a share has four numbers that describe the Gaussian.
template <class Real> using ShareShape = std::array<Real, 4>;

/// 2 to the power x, for any x that is not above 0.
template <class Real> EXABRAGG_INLINE Real small_power_of_two(Real x) {
#ifdef EXABRAGG_GPU_CODE
  return power_of_two(x);
#else
  return power_of_two(greater(x, Real(-60)));
#endif
}

/// For a wide Gaussian, the pixel is replaced by `order` x `order` equal Gaussians that have its
/// first 2 `order` moments.
template <int order, class Real> class WideShare {
public:
  /// The shares are within 0.3 % in L2 if no direction has a deviation below this, in pixels.
  static constexpr double narrowest = order == 1 ? 0.85 : (order == 2 ? 0.4 : 0.26);

  static EXABRAGG_INLINE ShareShape<Real> shape_of(const Patch<double>& patch) {
    constexpr double own = order == 1 ? 1 / 12. : (order == 2 ? 0.018783610897 : 0.007051887868);
    const double xx = patch.xx + own;
    // Only this difference needs float64.
    const double slope = patch.xy * reciprocal(xx, static_cast<float>(xx));
    const Real per_y = inverse_root(static_cast<Real>(std::fma(-slope, patch.xy, patch.yy + own)));
    const Real per_x = inverse_root(static_cast<Real>(xx));
    return {Real(unit) * per_x, Real(unit) * per_y, static_cast<Real>(-unit * slope) * per_y,
            Real(0.5 / pi) * per_x * per_y};
  }

  EXABRAGG_INLINE explicit WideShare(const ShareShape<Real>& shape)
      : u_per_x_(shape[0]), v_per_y_(shape[1]), v_per_x_(shape[2]), peak_(shape[3]) {
    if constexpr (order == 3) {
      const Real step = Real(third_offset) * v_per_y_;
      const Real lean = power_of_two(Real(-2 * third_offset) * step * v_per_x_);
      const Real side = Real(third_weight) * small_power_of_two(-step * step);
      const Real outer = Real(third_weight) * side;
      sides_ = {outer * reciprocal(lean), Real(1 - 2 * third_weight) * side, outer * lean};
    }
  }

  [[nodiscard]] EXABRAGG_INLINE Real at(Real dx, Real dy) const {
    Real sum = 0;
    if constexpr (order == 3) {
      // A column's outer points follow from its middle one, which saves five exponentials. Where
      // the limit acts, all nine are negligible.
      const Real u = u_per_x_ * dx;
      const Real v = std::fma(v_per_x_, dx, v_per_y_ * dy);
      const Real rise = power_of_two(
          lesser(greater(Real(-2 * third_offset) * v_per_y_ * v, Real(-20)), Real(20)));
      const Real fall = reciprocal(rise);
      int column = 0;
      along_edge([&](Real x, Real weight) {
        const Real own_u = shifted(u, u_per_x_, x);
        const Real own_v = shifted(v, v_per_x_, x);
        const Real points =
            std::fma(sides_[column], rise,
                     std::fma(sides_[2 - column], fall, weight * Real(1 - 2 * third_weight)));
        sum = std::fma(points, small_power_of_two(std::fma(-own_v, own_v, -own_u * own_u)), sum);
        ++column;
      });
    } else {
      for_each_point(dx, dy, [&](Real weight, Real density, Real, Real) {
        sum = std::fma(weight, density, sum);
      });
    }
    return peak_ * sum;
  }

  /// A Gaussian's derivatives by its covariance are its second derivatives, by the heat equation.
  [[nodiscard]] EXABRAGG_INLINE ShareDerivatives derivatives(Real dx, Real dy) const {
    constexpr auto natural = static_cast<Real>(1 / (unit * unit));
    const Real inverse_xx = natural * (square(u_per_x_) + square(v_per_x_));
    const Real inverse_xy = natural * v_per_x_ * v_per_y_;
    const Real inverse_yy = natural * square(v_per_y_);
    ShareDerivatives sum{};
    for_each_point(dx, dy, [&](Real weight, Real density, Real u, Real v) {
      const Real term = peak_ * weight * density;
      const Real by_x = natural * (u * u_per_x_ + v * v_per_x_);
      const Real by_y = natural * v * v_per_y_;
      sum = {0,
             sum.x + term * by_x,
             sum.y + term * by_y,
             sum.xx + Real(0.5) * term * (by_x * by_x - inverse_xx),
             sum.xy + term * (by_x * by_y - inverse_xy),
             sum.yy + Real(0.5) * term * (by_y * by_y - inverse_yy)};
    });
    return sum;
  }

private:
  /// In these units the density is 2 to the power -(u² + v²).
  static constexpr double unit = 0.8493218002880191;

  /// Of the outer points of the third order.
  static constexpr double third_offset = 0.345831998689;
  static constexpr double third_weight = 0.318902973747;

  static EXABRAGG_INLINE Real shifted(Real value, Real slope, Real offset) {
    return offset == 0 ? value : std::fma(slope, offset, value);
  }

  /// Calls visit(offset, weight) for each point along one edge of the pixel.
  template <class Visit> static EXABRAGG_INLINE void along_edge(Visit visit) {
    if constexpr (order == 1) {
      visit(Real(0), Real(1));
    } else if constexpr (order == 2) {
      visit(Real(-0.254066374077), Real(0.5));
      visit(Real(0.254066374077), Real(0.5));
    } else {
      visit(Real(-third_offset), Real(third_weight));
      visit(Real(0), Real(1 - 2 * third_weight));
      visit(Real(third_offset), Real(third_weight));
    }
  }

  template <class Visit> EXABRAGG_INLINE void for_each_point(Real dx, Real dy, Visit visit) const {
    const Real u_centre = u_per_x_ * dx;
    const Real v_centre = std::fma(v_per_x_, dx, v_per_y_ * dy);
    along_edge([&](Real x, Real x_weight) {
      const Real u = shifted(u_centre, u_per_x_, x);
      const Real v_middle = shifted(v_centre, v_per_x_, x);
      along_edge([&](Real y, Real y_weight) {
        const Real v = shifted(v_middle, v_per_y_, y);
        visit(x_weight * y_weight, small_power_of_two(std::fma(-v, v, -u * u)), u, v);
      });
    });
  }

  Real u_per_x_, v_per_y_, v_per_x_, peak_;
  std::array<Real, 3>
      sides_{}; ///< For each column, the weight of its last point, in the third order.
};

/// exp(-x / 2), for x >= 0.
template <class Real> EXABRAGG_INLINE Real bell(Real x) {
  return small_power_of_two(Real(-0.5 * log2_e) * x);
}

/// The standard normal's tail beyond x >= 0, over bell(x²). The tail is good to 8e-8 (Abramowitz
/// and Stegun, 26.2.17).
template <class Real> EXABRAGG_INLINE Real tail_ratio(Real x) {
  constexpr double peak = normal_peak;
  const Real t = reciprocal(std::fma(Real(0.2316419), x, Real(1)));
  return t * polynomial(t, peak * 0.319381530, peak * -0.356563782, peak * 1.781477937,
                        peak * -1.821255978, peak * 1.330274429);
}

/// The standard normal's probability from `low` to `high`. Two tails do not cancel in it.
template <class Real> EXABRAGG_INLINE Real normal_between(Real low, Real high) {
  // Comparisons in place of the signs would keep g++ from vectorising this.
  const auto signed_tail = [](Real x) {
    return std::copysign(bell(x * x) * tail_ratio(std::fabs(x)), x);
  };
  return (signed_tail(low) - signed_tail(high)) +
         (std::copysign(Real(0.5), high) - std::copysign(Real(0.5), low));
}

/// For a Gaussian of any width, the share is a sum over the pixel's corners of the bivariate normal
/// distribution. That is found as by Drezner and Wesolowsky (J. Stat. Comput. Simul. 35, 101, 1990)
/// and Genz (Stat. Comput. 14, 251, 2004): from ρ = 0 by quadrature, or from |ρ| = 1 by a series.
template <class Real> class SharpShare {
public:
  static EXABRAGG_INLINE ShareShape<Real> shape_of(const Patch<double>& patch) {
    const double per_x = inverse_root(patch.xx);
    const double per_y = inverse_root(patch.yy);
    const double rho = std::fabs(patch.xy * per_x * per_y);
    // Mirroring y makes ρ positive.
    return {static_cast<Real>(per_x), static_cast<Real>(patch.xy < 0 ? -per_y : per_y),
            static_cast<Real>(rho), root(static_cast<Real>(greater(1 - rho * rho, 1e-14)))};
  }

  EXABRAGG_INLINE explicit SharpShare(const ShareShape<Real>& shape)
      : per_x_(shape[0]), per_y_(shape[1]), rho_(shape[2]), slim_(shape[3]) {}

  /// Which of the two members below applies.
  [[nodiscard]] EXABRAGG_INLINE bool is_slim() const { return static_cast<float>(rho_) > 0.92F; }

  [[nodiscard]] EXABRAGG_INLINE Real from_round(Real dx, Real dy) const {
    const Edges edges = edges_of(dx, dy);
    Real sum = 0;
    const auto add = [&](double place, double weight) {
      // The quadrature is in t = tan(θ / 2), where ρ = sin θ.
      const Real last = rho_ * reciprocal(1 + slim_);
      const Real t = Real(place) * last;
      const Real per_sum = reciprocal(std::fma(t, t, Real(1)));
      const Real sine = 2 * t * per_sum;
      const Real scale = Real(-0.5 * log2_e) * reciprocal(std::fma(-sine, sine, Real(1)));
      sum = std::fma(Real(weight / pi) * last * per_sum, edges.over_corners([&](Real h, Real k) {
        return small_power_of_two(scale * std::fma(-2 * sine, h * k, h * h + k * k));
      }),
                     sum);
    };
    add(0.0469100770, 0.1184634425);
    add(0.2307653449, 0.2393143352);
    add(0.5, 0.2844444444);
    add(0.7692346551, 0.2393143352);
    add(0.9530899230, 0.1184634425);
    return greater(std::fma(normal_between(edges.left, edges.right),
                            normal_between(edges.bottom, edges.top), sum),
                   Real(0));
  }

  [[nodiscard]] EXABRAGG_INLINE Real from_line(Real dx, Real dy) const {
    const Edges edges = edges_of(dx, dy);
    const Real a2 = slim_ * slim_;
    const Real per_slim = reciprocal(slim_);
    const Real correction = edges.over_corners([&](Real h, Real k) {
      const Real b = std::fabs(h - k);
      const Real c = std::fma(Real(-1 / 24.), h * k, Real(4 / 24.));
      const Real d = std::fma(Real(-1 / 80.), h * k, Real(12 / 80.));
      const Real cubic = c * std::fma(-d, b * b, Real(1));
      const Real series = std::fma(-cubic, b * b, Real(1));
      const Real near = std::fma(a2, std::fma(3 * a2, c * d, cubic), series);
      const Real far = Real(1 / normal_peak) * tail_ratio(b * per_slim) * b * series;
      return bell(std::fma(b * per_slim, b * per_slim, h * k)) * std::fma(slim_, near, -far);
    });
    const Real low = greater(edges.left, edges.bottom);
    const Real on_line = normal_between(low, greater(low, lesser(edges.right, edges.top)));
    return greater(std::fma(Real(-0.5 / pi), correction, on_line), Real(0));
  }

  /// The derivatives are in closed form.
  [[nodiscard]] EXABRAGG_INLINE ShareDerivatives derivatives(Real dx, Real dy) const {
    constexpr auto peak = static_cast<Real>(normal_peak);
    const Edges edges = edges_of(dx, dy);
    const Real per_slim = reciprocal(slim_);
    const auto flux = [&](Real edge, Real from, Real to) {
      return peak * bell(edge * edge) *
             normal_between((from - rho_ * edge) * per_slim, (to - rho_ * edge) * per_slim);
    };
    const Real left = flux(edges.left, edges.bottom, edges.top);
    const Real right = flux(edges.right, edges.bottom, edges.top);
    const Real bottom = flux(edges.bottom, edges.left, edges.right);
    const Real top = flux(edges.top, edges.left, edges.right);
    const Real corners = Real(0.5 / pi) * per_slim * edges.over_corners([&](Real h, Real k) {
      return bell(h * h + square((k - rho_ * h) * per_slim));
    });
    return {0,
            per_x_ * (left - right),
            per_y_ * (bottom - top),
            Real(0.5) * square(per_x_) * (edges.left * left - edges.right * right - rho_ * corners),
            per_x_ * per_y_ * corners,
            Real(0.5) * square(per_y_) *
                (edges.bottom * bottom - edges.top * top - rho_ * corners)};
  }

private:
  /// The pixel's edges, in deviations.
  struct Edges {
    Real left, right, bottom, top;

    template <class Value> [[nodiscard]] EXABRAGG_INLINE Real over_corners(Value value) const {
      return (value(right, top) - value(left, top)) - (value(right, bottom) - value(left, bottom));
    }
  };

  [[nodiscard]] EXABRAGG_INLINE Edges edges_of(Real dx, Real dy) const {
    const auto edge = [](Real centre, Real half) {
      return greater(lesser(centre + half, Real(7)), Real(-7));
    };
    const Real half_x = Real(0.5) * per_x_;
    const Real half_y = Real(0.5) * std::fabs(per_y_);
    return {edge(dx * per_x_, -half_x), edge(dx * per_x_, half_x), edge(dy * per_y_, -half_y),
            edge(dy * per_y_, half_y)};
  }

  Real per_x_, per_y_, rho_;
  Real slim_; ///< √(1 - ρ²).
};

} // namespace exabragg::physics
