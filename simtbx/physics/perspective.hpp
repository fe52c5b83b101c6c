// Corrections to a landing whose rays spread over a wide angle. A landing is linear in the rays'
// direction, and weights them all alike. But a steep panel shows them in perspective, and the
// polarization, the air and the sensor keep more of some than of others.
#pragma once

#include "simtbx/physics/scattering.hpp"

namespace exabragg::physics {

/// A landing as the sample sees it. Vectors on the panel are (x, y, 0), in pixels.
template <class T> class Sight {
public:
  EXABRAGG_INLINE Sight(const Setting& setting, const Landing<T>& landing)
      : setting_(setting), landing_(landing),
        x_step_mm_(reciprocal(norm2(setting.to_x)) * setting.to_x),
        y_step_mm_(reciprocal(norm2(setting.to_y)) * setting.to_y) {
    const Vector<T> ray = ray_of(landing);
    const T cosine = reciprocal(landing.secant);
    direction_ = cosine * ray;
    per_length_mm_ = T(reciprocal(setting.distance_mm)) * cosine;
    receding_ = slope_along(direction_);
    const Vector<T> source = source_of(landing);
    spread_ = Vector<T>{landing.patch.xx, landing.patch.xy, landing.patch.yy} - source;
  }

  /// The rays that recede by `at` deviations. Their variance that way is less by `narrowed`.
  [[nodiscard]] EXABRAGG_INLINE Landing<T> part(double at, double narrowed) const {
    constexpr double grazing = 0.9; // At 1, a ray runs along the panel.
    const Vector<T> with_receding = spread_times(receding_);
    const T variance = greater(dot(with_receding, receding_), T(0)) + T(1e-18);
    const Vector<T> step = inverse_root(variance) * with_receding;
    const T receded = T(at) * dot(step, receding_);
    Landing<T> part = landing_;
    if (static_cast<double>(receded) > grazing) {
      part.patch.mass = T(0);
      return part;
    }
    // A linear offset d on the panel is truly d / (1 - d · receding).
    const T farther = reciprocal(T(1) - receded);
    const Vector<T> offset = (T(at) * farther) * step;
    const T per_distance = T(reciprocal(setting_.distance_mm));
    part.x_per_depth_mm = part.x_per_depth_mm + per_distance * offset.x;
    part.y_per_depth_mm = part.y_per_depth_mm + per_distance * offset.y;
    part.secant = farther * part.secant;
    // The receding has the variance (1 - narrowed) variance, and that covariance with the place.
    const Vector<T> leaning =
        T(1 - narrowed) * multiply_add(T(0.5) * variance, offset, with_receding);
    const Vector<T> spread =
        spread_ - T(narrowed) * products(step, step) + T(2) * products(offset, leaning);
    const Vector<T> all = multiply_add(farther * farther, spread, source_of(part));
    const T kept = decay(T(setting_.air_opacity) * (part.secant - landing_.secant)) *
                   polarization_of(reciprocal(part.secant) * ray_of(part)) *
                   reciprocal(polarization_of(direction_));
    const Patch<T>& whole = landing_.patch;
    part.patch = {kept * whole.mass, whole.x + offset.x, whole.y + offset.y, all.x, all.y, all.z};
    return part;
  }

  /// The landing, moved towards the rays of which more are counted. `sensor_opacity` is the
  /// sensor's thickness over its attenuation length, or 0 without one. The fan is widened as it is
  /// `deeper_mm` behind the landing's plane.
  [[nodiscard]] EXABRAGG_INLINE Landing<T> weighted(double sensor_opacity, T deeper_mm) const {
    const Vector<T> beam = setting_.beam.template as<T>();
    const Vector<T> electric = setting_.electric.template as<T>();
    const Vector<T> by_direction =
        multiply_add(T(1 - setting_.kahn_factor) * dot(direction_, beam), beam,
                     (T(-2 * setting_.kahn_factor) * dot(direction_, electric)) * electric);
    T by_receding = T(-setting_.air_opacity) * landing_.secant;
    if (sensor_opacity > 0) {
      const T path = T(greater(sensor_opacity, 1e-6)) * landing_.secant;
      const T passed = decay(path);
      by_receding = by_receding + path * passed * reciprocal(T(1) - passed);
    }
    // Beside the electric vector little is kept, and the polarization's curvature then counts.
    const Vector<T> by_electric = slope_across(electric);
    const T angle2 = square(per_length_mm_) *
                         (T(norm2(x_step_mm_)) * spread_.x + T(norm2(y_step_mm_)) * spread_.z) -
                     dot(receding_, spread_times(receding_));
    const T central = polarization_of(direction_);
    const T mean =
        greater(central + T(setting_.kahn_factor) * (square(dot(direction_, electric)) * angle2 -
                                                     dot(by_electric, spread_times(by_electric))),
                T(0.5) * central);
    // The derivative of the weight's logarithm.
    const Vector<T> slope =
        multiply_add(by_receding, receding_, reciprocal(mean) * slope_across(by_direction));
    const Vector<T> pull = spread_times(slope);
    // A patch moves by a deviation at most.
    const T share = inverse_root(greater(dot(pull, slope), T(1)));
    const T growth = square(T(1) + T(reciprocal(setting_.distance_mm)) * deeper_mm) - T(1);
    const Patch<T>& patch = landing_.patch;
    Landing<T> moved = landing_;
    moved.patch = {patch.mass * mean * reciprocal(central),
                   patch.x + share * pull.x,
                   patch.y + share * pull.y,
                   patch.xx + growth * spread_.x,
                   patch.xy + growth * spread_.y,
                   patch.yy + growth * spread_.z};
    return moved;
  }

private:
  /// The (xx, xy, yy) of the symmetric part of a bᵀ.
  static EXABRAGG_INLINE Vector<T> products(Vector<T> a, Vector<T> b) {
    return {a.x * b.x, T(0.5) * (a.x * b.y + a.y * b.x), a.y * b.y};
  }
  [[nodiscard]] EXABRAGG_INLINE Vector<T> spread_times(Vector<T> v) const {
    return {spread_.x * v.x + spread_.y * v.y, spread_.y * v.x + spread_.z * v.y, T(0)};
  }
  /// How a step on the panel changes the ray's part along `v`, over the ray's length.
  [[nodiscard]] EXABRAGG_INLINE Vector<T> slope_along(Vector<T> v) const {
    return {per_length_mm_ * dot(v, x_step_mm_.template as<T>()),
            per_length_mm_ * dot(v, y_step_mm_.template as<T>()), T(0)};
  }
  /// How a step on the panel changes the direction's part along `v`.
  [[nodiscard]] EXABRAGG_INLINE Vector<T> slope_across(Vector<T> v) const {
    return slope_along(v) - dot(v, direction_) * receding_;
  }
  /// Its length is the secant.
  [[nodiscard]] EXABRAGG_INLINE Vector<T> ray_of(const Landing<T>& landing) const {
    return multiply_add(landing.x_per_depth_mm, x_step_mm_.template as<T>(),
                        multiply_add(landing.y_per_depth_mm, y_step_mm_.template as<T>(),
                                     setting_.normal.template as<T>()));
  }
  /// The (xx, xy, yy) that a landing has from where its photons scatter.
  [[nodiscard]] EXABRAGG_INLINE Vector<T> source_of(const Landing<T>& landing) const {
    const auto derivatives = [&](Vec3 to, T per_depth) {
      const Mat3 source = diagonal(setting_.source_mm);
      return (source * to).template as<T>() -
             per_depth * (source * setting_.normal).template as<T>();
    };
    const Vector<T> x = derivatives(setting_.to_x, landing.x_per_depth_mm);
    const Vector<T> y = derivatives(setting_.to_y, landing.y_per_depth_mm);
    return {dot(x, x), dot(x, y), dot(y, y)};
  }
  /// It is never 0.
  [[nodiscard]] EXABRAGG_INLINE T polarization_of(Vector<T> direction) const {
    return T(1e-9) + polarization(direction, setting_.beam.template as<T>(),
                                  setting_.electric.template as<T>(), setting_.kahn_factor);
  }

  const Setting& setting_;
  const Landing<T>& landing_;
  Vec3 x_step_mm_, y_step_mm_;
  Vector<T> direction_;
  T per_length_mm_;
  Vector<T> receding_; ///< The derivative of the logarithm of the ray's length.
  Vector<T> spread_;   ///< The (xx, xy, yy) that comes from the rays' directions.
};

} // namespace exabragg::physics
