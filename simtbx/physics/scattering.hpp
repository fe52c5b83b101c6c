// Where a reflection's photons land, for Gaussian distributions of everything that moves them.
//
// A photon leaves along K = k i + g + δ, where g is the turned reflection and δ an offset within
// the domain's transform, if the excess ε = |K| - k is 0. Over a narrow enough distribution, ε and
// the place (x, y) on a panel are linear in each variable, and so jointly Gaussian. The spot is
// then the density of (x, y) at ε = 0. The scalar T is double, or a number that carries
// derivatives.
#pragma once

#include "simtbx/physics/ray.hpp"

#include <array>
#include <type_traits>

namespace exabragg::physics {

/// What the photons of one spot have in common. Vectors are in the laboratory frame. A fit
/// varies the members of type S.
template <class S> struct SettingOf { // NOLINT(*.Padding): only a CPU's duals leave gaps.
  Mat3 turn;        ///< This takes the unrotated cell to the middle of the scan's step.
  Matrix<S> mosaic; ///< Its rows are independent rotation vectors of the unrotated cell.
  Vec3 axis, beam, electric;
  double kahn_factor;
  std::array<Vector<S>, 2> divergence; ///< Independent offsets of the beam's direction.
  Vector<S> source_mm;                 ///< The deviations of where photons scatter.

  /// A point p of the plane at `distance_mm` along `normal` lies at x = p · to_x - origin_x, in
  /// pixels, and y likewise.
  Vector<S> normal, to_x, to_y;
  S distance_mm, origin_x, origin_y;
  S air_opacity; ///< As transmitted() takes it.
};
using Setting = SettingOf<double>;

/// What a fit may vary.
template <class T> struct Reflection {
  Vector<T> g;      ///< It belongs to the unrotated cell.
  Matrix<T> domain; ///< Its rows are independent offsets δ.
  T spread;         ///< A factor on the setting's mosaic.
};

template <class T> struct Normal {
  T mean, variance;
};

/// The wavenumbers `k`, once a Gaussian of this relative deviation has blurred the spectrum.
template <class T> EXABRAGG_INLINE Normal<T> blurred(const Normal<T>& k, T bandwidth) {
  return {k.mean, k.variance + square(bandwidth * k.mean)};
}

/// A narrow part of the distribution of wavenumber, scan angle and mosaic rotation.
template <class T> struct Prior {
  Normal<T> k;
  Normal<double> angle;
  /// The mosaic's three standard normal variables are narrowed along the unit vector `arc`: their
  /// mean is `along_arc`, and their variance there is less by `narrowed`.
  Vec3 arc;
  double along_arc, narrowed;
};

/// A rotation by a small vector, in Cayley's form, which needs no sine.
template <class T> class SmallTurn {
public:
  EXABRAGG_INLINE explicit SmallTurn(Vector<T> turn) : half_(turn), factor_(T(2)) {
    if constexpr (std::is_same_v<T, double>) {
      none_ = turn.x == 0 && turn.y == 0 && turn.z == 0;
    }
    if (!none_) {
      half_ = (T(0.5) + T(1 / 24.) * norm2(turn)) * turn;
      factor_ = T(2) * reciprocal(T(1) + norm2(half_));
    }
  }

  [[nodiscard]] EXABRAGG_INLINE Vector<T> apply(Vector<T> v) const {
    if (none_) {
      return v;
    }
    const Vector<T> once = cross(half_, v);
    return multiply_add(factor_, cross(half_, once) + once, v);
  }
  [[nodiscard]] EXABRAGG_INLINE Vector<T> undo(Vector<T> v) const {
    if (none_) {
      return v;
    }
    const Vector<T> once = cross(half_, v);
    return multiply_add(factor_, cross(half_, once) - once, v);
  }
  /// From the derivative by a further rotation to the derivative by this one's own vector.
  [[nodiscard]] EXABRAGG_INLINE Vector<T> pull(Vector<T> slope) const {
    return (T(0.5) * factor_) * (slope - cross(half_, slope));
  }

private:
  Vector<T> half_;
  T factor_;
  bool none_ = false; ///< A still has no scan, and most spots no arc.
};

/// The derivatives of ε, x or y. Those by Gaussian variables are for one deviation.
template <class T> struct Derivatives {
  Vector<T> domain, mosaic, source;
  T divergence_0, divergence_1, k, angle;
};

/// The photon that scatters at one wavenumber, scan angle and mosaic rotation.
template <class T, class S = double> class Photon {
public:
  /// `standard` has the mosaic's variables, and `shortening` is a factor on g.
  EXABRAGG_INLINE Photon(const SettingOf<S>& setting, const Reflection<T>& reflection, T k, T angle,
                         Vector<T> standard, T shortening)
      : setting_(setting), reflection_(reflection), k_(k),
        domain_turn_(reflection.spread * (standard * setting.mosaic.template as<T>())),
        scan_turn_(angle * setting.axis.template as<T>()),
        in_crystal_(domain_turn_.apply(reflection.g)),
        g(scan_turn_.apply(setting.turn.template as<T>() * in_crystal_)) {
    const Vector<T> wave = multiply_add(k, setting.beam.template as<T>(), shortening * g);
    inverse_length_ = inverse_root(norm2(wave));
    direction = inverse_length_ * wave;
    excess = dot(direction, wave) - k;
    cos_incidence = dot(direction, setting.normal.template as<T>());
  }

  [[nodiscard]] EXABRAGG_INLINE Derivatives<T> excess_derivatives() const {
    Derivatives<T> derivatives = derivatives_of(direction);
    derivatives.k = derivatives.k - T(1);
    return derivatives;
  }

  /// The photon's x or y, and how it moves with the depth and with everything else.
  struct Place {
    T at, per_depth_mm;
    Derivatives<T> derivatives;
  };
  /// `to` and `origin` are the setting's, for x or y. `secant` is 1 / cos_incidence.
  [[nodiscard]] EXABRAGG_INLINE Place place(Vector<S> to, S origin, T secant) const {
    const T per_depth = secant * dot(direction, to.template as<T>());
    const Vector<T> by_source = to.template as<T>() - per_depth * setting_.normal.template as<T>();
    Derivatives<T> derivatives =
        derivatives_of((T(setting_.distance_mm) * secant * inverse_length_) * by_source);
    derivatives.source = {T(setting_.source_mm.x) * by_source.x,
                          T(setting_.source_mm.y) * by_source.y,
                          T(setting_.source_mm.z) * by_source.z};
    return {T(setting_.distance_mm) * per_depth - T(origin), per_depth, derivatives};
  }

  /// The variance of g's own movement under `prior`, once ε is known. `excess` has ε's derivatives,
  /// `pulled` its covariances with the mosaic's variables, and `per_variance` is 1 over its
  /// variance.
  [[nodiscard]] EXABRAGG_INLINE T wander(const Prior<T>& prior, const Derivatives<T>& excess,
                                         Vector<T> pulled, T per_variance) const {
    const Matrix<T> mosaic = setting_.mosaic.template as<T>();
    const Vector<T> arm = reflection_.spread * in_crystal_;
    const Vector<T> by_angle = cross(setting_.axis.template as<T>(), g);
    const T all = norm2(cross(mosaic.x, arm)) + norm2(cross(mosaic.y, arm)) +
                  norm2(cross(mosaic.z, arm)) -
                  T(prior.narrowed) * norm2(cross(prior.arc.template as<T>() * mosaic, arm)) +
                  T(prior.angle.variance) * norm2(by_angle);
    const Vector<T> with_excess =
        multiply_add(T(prior.angle.variance) * excess.angle, by_angle,
                     setting_.turn.template as<T>() * cross(pulled * mosaic, arm));
    return all - per_variance * norm2(with_excess);
  }

  /// How far (ε, x, y) move when K moves by `shift`.
  [[nodiscard]] EXABRAGG_INLINE Vector<T> response(Vector<T> shift) const {
    const T secant = reciprocal(cos_incidence);
    const Vector<T> in_plane =
        (T(setting_.distance_mm) * secant * inverse_length_) *
        (shift - (secant * dot(shift, setting_.normal.template as<T>())) * direction);
    return {dot(direction, shift), dot(in_plane, setting_.to_x.template as<T>()),
            dot(in_plane, setting_.to_y.template as<T>())};
  }

  /// The derivatives of a quantity whose gradient by K is `by_wave`.
  [[nodiscard]] EXABRAGG_INLINE Derivatives<T> derivatives_of(Vector<T> by_wave) const {
    const Vector<T> by_g = scan_turn_.undo(by_wave) * setting_.turn.template as<T>();
    const Vector<T> by_turn = domain_turn_.pull(cross(in_crystal_, by_g));
    return {reflection_.domain * domain_turn_.undo(by_g),
            reflection_.spread * (setting_.mosaic.template as<T>() * by_turn),
            {},
            k_ * dot(by_wave, setting_.divergence[0].template as<T>()),
            k_ * dot(by_wave, setting_.divergence[1].template as<T>()),
            dot(by_wave, setting_.beam.template as<T>()),
            dot(setting_.axis.template as<T>(), cross(g, by_wave))};
  }

private:
  const SettingOf<S>& setting_;
  const Reflection<T>& reflection_;
  T k_;
  SmallTurn<T> domain_turn_, scan_turn_;
  Vector<T> in_crystal_;
  T inverse_length_;

public:
  Vector<T> g, direction; ///< They are in the laboratory frame.
  T excess, cos_incidence;
};

/// The covariance of two of ε, x and y.
template <class T>
EXABRAGG_INLINE T covariance(const Prior<T>& prior, const Derivatives<T>& a,
                             const Derivatives<T>& b) {
  const Vector<T> arc = prior.arc.template as<T>();
  return dot(a.domain, b.domain) + dot(a.mosaic, b.mosaic) + dot(a.source, b.source) +
         dot(Vector<T>{a.divergence_0, a.divergence_1, prior.k.variance * a.k},
             Vector<T>{b.divergence_0, b.divergence_1, b.k}) +
         T(prior.angle.variance) * a.angle * b.angle -
         T(prior.narrowed) * dot(arc, a.mosaic) * dot(arc, b.mosaic);
}

/// A two-dimensional Gaussian on a panel, in pixels.
template <class T> struct Patch {
  T mass, x, y, xx, xy, yy;
};

/// Where the photons of a prior cross the setting's plane.
template <class T> struct Landing {
  /// Its mass times r_e² Φ |F|² ∫L² is the number of photons.
  Patch<T> patch;
  T x_per_depth_mm, y_per_depth_mm, secant;
  /// ε is this many deviations from 0, squared. If it is infinite, nothing else is set.
  double miss2;
};

/// No ray is followed that meets a panel at a cosine below this.
inline constexpr double least_cos_incidence = 1e-3;

/// The prior is linearised twice: at its mean, and again where that says that ε is 0. A prior that
/// misses by more than √`most_miss2` deviations is dropped.
template <class T, class S>
EXABRAGG_INLINE Landing<T> land(const SettingOf<S>& setting, const Reflection<T>& reflection,
                                const Prior<T>& prior, double most_miss2) {
  Landing<T> landing{};
  landing.miss2 = HUGE_VAL;
  const Vector<T> arc = prior.arc.template as<T>();
  const Vector<T> standard = T(prior.along_arc) * arc;
  const Photon<T, S> mean(setting, reflection, prior.k.mean, T(prior.angle.mean), standard, T(1));
  const Derivatives<T> first = mean.excess_derivatives();
  const T first_per_variance = reciprocal(covariance(prior, first, first));
  const T pull = T(-1) * mean.excess * first_per_variance;
  if (-static_cast<double>(pull * mean.excess) > 1.3 * most_miss2) {
    return landing;
  }
  const Vector<T> pulled =
      multiply_add(T(-prior.narrowed) * dot(arc, first.mosaic), arc, first.mosaic);
  const Vector<T> moved{pull * prior.k.variance * first.k,
                        pull * T(prior.angle.variance) * first.angle, T(0)};
  // A rotation keeps the length of g, which its linear part alone would raise.
  const T wander = mean.wander(prior, first, pulled, first_per_variance);
  const T shortening = T(1) - T(0.5) * wander * reciprocal(norm2(reflection.g) + T(1e-30));
  const T k = prior.k.mean + moved.x;
  const T per_k = reciprocal(k);
  // The sphere curves away from the part of that movement which is across the ray, and likewise
  // from that part of the domain's transform.
  const T along_ray =
      dot(first.mosaic, pulled) + T(prior.angle.variance) * first.angle * first.angle;
  const Matrix<T>& domain = reflection.domain;
  const T across_ray = norm2(domain.x) + norm2(domain.y) + norm2(domain.z) - norm2(first.domain);
  const T sag =
      T(0.5) * per_k * (wander + across_ray - along_ray * (T(1) - along_ray * first_per_variance));
  const Photon<T, S> photon(setting, reflection, k, T(prior.angle.mean) + moved.y,
                            multiply_add(pull, pulled, standard), shortening);
  if (static_cast<double>(photon.cos_incidence) < least_cos_incidence) {
    return landing;
  }

  const T secant = reciprocal(photon.cos_incidence);
  const Derivatives<T> by_excess = photon.excess_derivatives();
  const auto x = photon.place(setting.to_x, setting.origin_x, secant);
  const auto y = photon.place(setting.to_y, setting.origin_y, secant);
  const auto at_mean = [&](T value, const Derivatives<T>& derivatives) {
    return value - pull * dot(pulled, derivatives.mosaic) - moved.x * derivatives.k -
           moved.y * derivatives.angle;
  };
  const T excess = at_mean(photon.excess + sag, by_excess);
  const T per_deviation = inverse_root(covariance(prior, by_excess, by_excess));
  const T miss = excess * per_deviation;
  const T with_x = covariance(prior, by_excess, x.derivatives) * per_deviation;
  const T with_y = covariance(prior, by_excess, y.derivatives) * per_deviation;
  T kept = polarization(photon.direction, setting.beam.template as<T>(),
                        setting.electric.template as<T>(), setting.kahn_factor);
  if (static_cast<double>(setting.air_opacity) > 0) {
    kept = kept * transmitted(T(setting.air_opacity), photon.cos_incidence);
  }
  landing.patch = {T(normal_peak) * per_deviation * decay(T(0.5) * miss * miss) * kept * per_k *
                       per_k,
                   at_mean(x.at, x.derivatives) - with_x * miss,
                   at_mean(y.at, y.derivatives) - with_y * miss,
                   covariance(prior, x.derivatives, x.derivatives) - with_x * with_x,
                   covariance(prior, x.derivatives, y.derivatives) - with_x * with_y,
                   covariance(prior, y.derivatives, y.derivatives) - with_y * with_y};
  landing.x_per_depth_mm = x.per_depth_mm;
  landing.y_per_depth_mm = y.per_depth_mm;
  landing.secant = secant;
  landing.miss2 = static_cast<double>(miss * miss);
  return landing;
}

/// A Gaussian's worth of a sensor's depth, in mm from its front face.
struct Layer {
  double thickness_mm; ///< The Gaussian's weight.
  double depth_mm, variance;
};

/// A Gaussian times an exponential is a Gaussian that lies less deep, by so many mm. `rate` is the
/// attenuation for each mm of depth.
template <class T> EXABRAGG_INLINE T lift_of(const Layer& layer, T rate) {
  const T lift = rate * T(layer.variance);
  // A ray that grazes the panel stops at its front face.
  return static_cast<double>(lift) > layer.depth_mm ? T(layer.depth_mm) : lift;
}

/// The photons of a landing that one layer absorbs. The landing's plane is `plane_mm` deep.
template <class T>
EXABRAGG_INLINE Patch<T> absorbed(const Landing<T>& landing, const Layer& layer, double plane_mm,
                                  double attenuation_per_mm) {
  const T rate = T(attenuation_per_mm) * landing.secant;
  const T lift = lift_of(layer, rate);
  const T share = rate * T(layer.thickness_mm) * decay(rate * (T(layer.depth_mm) - T(0.5) * lift));
  const T deeper = T(layer.depth_mm - plane_mm) - lift;
  const T along_x = landing.x_per_depth_mm;
  const T along_y = landing.y_per_depth_mm;
  const Patch<T>& patch = landing.patch;
  return {patch.mass * share,
          patch.x + deeper * along_x,
          patch.y + deeper * along_y,
          patch.xx + T(layer.variance) * along_x * along_x,
          patch.xy + T(layer.variance) * along_x * along_y,
          patch.yy + T(layer.variance) * along_y * along_y};
}

} // namespace exabragg::physics
