// Decides how a spot is divided into patches. Each of its distributions is divided only as finely
// as the others leave it sharp.
#pragma once

#include "simtbx/physics/pixel_share.hpp"
#include "simtbx/render/continuous/division.hpp"
#include "simtbx/render/continuous/reach.hpp"

namespace exabragg::render {

/// Measures lengths in (ε, x, y) by the deviations of a Gaussian there. It only decides how a spot
/// is divided, so float32 serves once the covariance has been factored.
class Ruler {
public:
  /// The covariance has the diagonal (εε, xx, yy), and (εx, εy, xy) `across` it.
  EXABRAGG_INLINE Ruler(Vec3 diagonal, Vec3 across) {
    using physics::greater, physics::reciprocal;
    constexpr double least = 1e-12;
    const double per_excess = reciprocal(diagonal.x);
    const double xx = greater(diagonal.y - across.x * across.x * per_excess, least);
    const double xy = across.z - across.x * across.y * per_excess;
    const double yy = greater(diagonal.z - across.y * across.y * per_excess, least);
    x_per_excess_ = across.x * per_excess;
    y_per_excess_ = across.y * per_excess;
    per_excess2_ = static_cast<float>(per_excess);
    xx_ = static_cast<float>(xx);
    xy_ = static_cast<float>(xy);
    yy_ = static_cast<float>(yy);
    determinant_ = static_cast<float>(greater(xx * yy - xy * xy, least * least));
  }

  /// The least variance in any direction on the panel, at ε = 0.
  [[nodiscard]] EXABRAGG_INLINE float narrowest2() const {
    const float half_gap = physics::root(physics::square(0.5F * (xx_ - yy_)) + xy_ * xy_);
    return determinant_ * physics::reciprocal(0.5F * (xx_ + yy_) + half_gap);
  }

  /// The length of `line`, with the variance `added` in every direction on the panel.
  [[nodiscard]] EXABRAGG_INLINE float length(Vec3 line, float added) const {
    using physics::reciprocal, physics::square;
    const auto x = static_cast<float>(line.y - x_per_excess_ * line.x);
    const auto y = static_cast<float>(line.z - y_per_excess_ * line.x);
    const float per_xx = reciprocal(xx_ + added);
    const float across2 = (determinant_ + added * (xx_ + yy_ + added)) * per_xx;
    return physics::root(square(static_cast<float>(line.x)) * per_excess2_ + x * x * per_xx +
                         square(y - xy_ * per_xx * x) * reciprocal(across2));
  }

private:
  double x_per_excess_, y_per_excess_;
  float per_excess2_, xx_, xy_, yy_, determinant_;
};

/// Works out the Division of one meeting.
class Divider {
public:
  EXABRAGG_INLINE Divider(const ExposedPanel& exposed, const Square& square, const Meeting& meeting)
      : exposed_(exposed), square_(square), meeting_(meeting),
        lattice_(exposed.scene.lattices[meeting.lattice]),
        blur_(exposed.scene.blurs[lattice_.blur]), band_(exposed.scene.bands[meeting.band]) {}

  /// Sets `division`, or gives false if the spot has no patches.
  EXABRAGG_INLINE bool divide(Division& division) const {
    place(division);
    const physics::Setting& setting = division.setting;
    const physics::Reflection<double> rounded{division.reflection.g,
                                              diagonal(blur_.domain_rounding) * blur_.domain,
                                              blur_.mosaic_rounding * division.reflection.spread};
    const Window window = scan_window(division);
    const double k = 0.5 * (meeting_.k.low + meeting_.k.high);
    const physics::Photon<double> photon(setting, rounded, k, window.middle, {}, 1);
    if (window.half < 0 || photon.cos_incidence < physics::least_cos_incidence) {
      return false;
    }
    const double secant = physics::reciprocal(photon.cos_incidence);
    const auto x = photon.place(setting.to_x, 0, secant);
    const auto y = photon.place(setting.to_y, 0, secant);
    const Linear linear{photon.excess_slopes(), x.slopes, y.slopes};

    physics::Prior<double> prior{};
    const Ruler whole = linear.ruler(prior);
    const float added = choose_sharpness(division, whole.narrowest2());
    divide_arc(division, photon, linear, whole, k);
    prior.arc = division.arc;
    prior.narrowed = division.arc_narrowed;
    const Ruler ruler = linear.ruler(prior);
    divide_depth(division, ruler, {0, x.per_depth_mm, y.per_depth_mm}, secant, added);

    const Vec3 by_angle{std::fabs(linear.excess.angle) + window.bending, linear.x.angle,
                        linear.y.angle};
    divide_spectrum(division, linear, prior, ruler, added);
    divide_scan(division,
                division.channel_rule.order == physics::LineRule::highest_order
                    ? linear.ruler(prior)
                    : ruler,
                {linear.excess.angle < 0 ? -by_angle.x : by_angle.x, by_angle.y, by_angle.z},
                window, added);
    return division.groups > 0;
  }

private:
  /// A pixel smooths a sharp line about as much as a Gaussian of this variance does.
  static constexpr float pixel_variance = 1 / 16.F;

  struct Linear {
    physics::Slopes<double> excess, x, y;

    [[nodiscard]] EXABRAGG_INLINE Ruler ruler(const physics::Prior<double>& prior) const {
      using physics::covariance;
      return {
          {covariance(prior, excess, excess), covariance(prior, x, x), covariance(prior, y, y)},
          {covariance(prior, excess, x), covariance(prior, excess, y), covariance(prior, x, y)}};
    }
  };

  /// The scan angles at which the reflection may touch Ewald's sphere; none if `half` is negative.
  struct Window {
    double middle, half;
    double bending; ///< The slope of ε by the angle changes by no more than this within it.
  };

  EXABRAGG_INLINE void place(Division& division) const {
    const Scene& scene = exposed_.scene;
    const Exposure& exposure = exposed_.exposure;
    const Continuum& continuum = exposure.continuum;
    const Pencil& pencil = scene.pencils[band_.pencil];
    const PanelFrame& panel = exposed_.panel;
    const Blur::Part& part = blur_.parts[meeting_.part];
    // The factor 2 is that of Exposure::layer_mm, whose middle is the mean depth.
    division.plane_mm = exposure.layer_mm / 2;
    const Vec3 corner = exposed_.point(square_.fast, square_.slow, division.plane_mm);
    division.setting = {
        inverse(lattice_.reciprocal_cell * scene.orientations[meeting_.orientation]),
        blur_.mosaic,
        continuum.axis,
        pencil.direction,
        pencil.electric,
        exposure.kahn_factor,
        continuum.divergence,
        blur_.source_mm,
        panel.normal,
        panel.to_fast,
        panel.to_slow,
        dot(corner, panel.normal),
        dot(corner, panel.to_fast),
        dot(corner, panel.to_slow),
        exposure.air_attenuation_per_mm * (dot(corner, panel.normal) - division.plane_mm)};
    division.reflection = {lattice_.reciprocal_cell * meeting_.index.as<double>(), blur_.domain,
                           part.spread};
    division.photons = exposure.photons_per_electron2 * lattice_.spot_factor * blur_.volume *
                       part.weight * lattice_.debye_waller(meeting_.index);
    division.row = scene.amplitudes.row(meeting_.index);
    division.k = meeting_.k;
    division.scan_step = continuum.step;
    division.attenuation_per_mm = continuum.attenuation_per_mm;
  }

  /// Ewald's sphere is met where g²/2k + i·g is 0. Over a step that is a parabola in the angle, and
  /// each round bounds it more tightly by a line.
  [[nodiscard]] EXABRAGG_INLINE Window scan_window(const Division& division) const {
    using physics::greater, physics::lesser;
    const Continuum& continuum = exposed_.exposure.continuum;
    Window window{0, 0.5 * continuum.step, 0};
    if (continuum.step == 0) {
      return window;
    }
    const Vec3 g = division.setting.turn * division.reflection.g;
    const Vec3 moving = cross(continuum.axis, g);
    const double slope = dot(division.setting.beam, moving);
    const double curvature = dot(division.setting.beam, cross(continuum.axis, moving));
    const auto length2 = static_cast<float>(norm2(g));
    const float turned = static_cast<float>(division.reflection.spread) * blur_.widest_mosaic;
    const float stray =
        reach_in_deviations *
        physics::root(physics::square(blur_.widest_domain) +
                      length2 * (turned * turned + physics::square(continuum.widest_divergence)));
    const double most = 0.5 * norm2(g) * physics::reciprocal(double{meeting_.k.low});
    const double least = 0.5 * norm2(g) * physics::reciprocal(double{meeting_.k.high});
    const double level = dot(division.setting.beam, g) + 0.5 * (most + least);
    for (int round = 0; round < 2 && window.half > 0; ++round) {
      const double at = window.middle;
      const double value = level + at * (slope + 0.5 * at * curvature);
      const double rate = slope + at * curvature;
      const double allowed = 1.05 * stray + 0.5 * (most - least) +
                             0.5 * std::fabs(curvature) * window.half * window.half;
      const double per_rate = physics::reciprocal(std::fabs(rate) > 1e-12 ? rate : 1e-12);
      const double low = greater(-value * per_rate - allowed * std::fabs(per_rate), -window.half);
      const double high = lesser(-value * per_rate + allowed * std::fabs(per_rate), window.half);
      window = {at + 0.5 * (low + high), 0.5 * (high - low), 0};
    }
    window.bending = 0.5 * std::fabs(curvature) * continuum.step;
    return window;
  }

  /// Gives the variance that the pixel adds to a wide spot, as far as dividing its lines goes.
  static EXABRAGG_INLINE float choose_sharpness(Division& division, float narrowest2) {
    const auto below = [&]<int order>(std::integral_constant<int, order>) {
      return narrowest2 < physics::square(physics::WideShare<order, float>::narrowest) ? 1 : 0;
    };
    division.sharpness = static_cast<Sharpness>(below(std::integral_constant<int, 1>{}) +
                                                below(std::integral_constant<int, 2>{}) +
                                                below(std::integral_constant<int, 3>{}));
    return physics::lesser(0.5F * narrowest2, pixel_variance);
  }

  /// The mosaic draws a spot out along its ring, which curves, and which a tilted panel shows in
  /// perspective. Gaussians that are s times as long as the arc leave s⁴ of that error.
  static EXABRAGG_INLINE void divide_arc(Division& division, const physics::Photon<double>& photon,
                                         const Linear& linear, const Ruler& ruler, double k) {
    using physics::greater, physics::lesser, physics::reciprocal, physics::root, physics::square;
    constexpr float tolerance = 0.004F;
    division.arc = {};
    division.arc_half = 0;
    division.arc_spacing = division.arc_narrowed = 0;
    const physics::Setting& setting = division.setting;
    const Vec3 around = cross(setting.beam, photon.direction);
    const Vec3 tangent = physics::inverse_root(norm2(around) + 1e-30) * around;
    const Vec3 rocking = linear.excess.mosaic;
    const Vec3 moving = photon.slopes_of(tangent).mosaic;
    const Vec3 arc =
        multiply_add(-dot(moving, rocking) * reciprocal(norm2(rocking) + 1e-60), rocking, moving);
    const double length2 = norm2(arc);
    const auto sag = static_cast<float>(0.5 * length2 * reciprocal(norm2(photon.g) + 1e-30)) *
                     ruler.length(photon.response(photon.g), pixel_variance);
    const auto skew = root(static_cast<float>(
        length2 * square(dot(tangent, setting.normal) * reciprocal(k * photon.cos_incidence))));
    const float error = 0.6F * sag + 0.9F * sag * sag + skew;
    if (error <= tolerance) {
      return;
    }
    const float kept = lesser(greater(root(tolerance * reciprocal(error)), 1e-3F), 0.45F);
    const float spacing = 1.65F * root(kept * (1 - kept));
    division.arc = physics::inverse_root(length2) * arc;
    division.arc_spacing = spacing;
    division.arc_narrowed = 1 - kept;
    division.arc_half =
        static_cast<int>(reach_in_deviations * root(1 - kept) * reciprocal(spacing));
  }

  static EXABRAGG_INLINE physics::LineRule rule_for(const Ruler& ruler, Vec3 line, float added) {
    return physics::LineRule::of(ruler.length(line, added), ruler.length(line, pixel_variance));
  }

  EXABRAGG_INLINE void divide_depth(Division& division, const Ruler& ruler, Vec3 per_mm,
                                    double secant, float added) const {
    constexpr double opaque = 13; // No photon is followed through more attenuation lengths.
    constexpr int most_segments = 16;
    const Continuum& continuum = exposed_.exposure.continuum;
    division.depth_rule = {};
    division.depth_mm = continuum.thickness_mm;
    if (continuum.thickness_mm > 0) {
      const double rate = continuum.attenuation_per_mm * secant;
      if (rate * division.depth_mm > opaque) {
        division.depth_mm = opaque / rate;
      }
      physics::LineRule& rule = division.depth_rule;
      rule = rule_for(ruler, division.depth_mm * per_mm, added).decaying(rate * division.depth_mm);
      rule.segments = physics::lesser(rule.segments, most_segments);
    }
  }

  /// It sets the variance of k in `prior` to about the least that a divided channel has.
  EXABRAGG_INLINE void divide_spectrum(Division& division, const Linear& linear,
                                       physics::Prior<double>& prior, const Ruler& ruler,
                                       float added) const {
    using physics::greater, physics::lesser;
    constexpr float widest_group = 0.8F; // This is in deviations.
    constexpr int most_segments = 1024;
    const Vec3 by_k{linear.excess.k, linear.x.k, linear.y.k};
    const float per_k = ruler.length(by_k, added);
    division.channel_rule = {};
    division.merged = 1;
    if (band_.widest * per_k > widest_group) {
      // A frame is a box in the angle, which smooths a channel as a pixel does.
      physics::Prior<double> boxed = prior;
      boxed.angle.variance = pixel_variance * physics::square(division.scan_step);
      physics::LineRule& rule = division.channel_rule;
      rule = physics::LineRule::of(band_.widest * per_k,
                                   band_.widest * linear.ruler(boxed).length(by_k, pixel_variance));
      rule.segments = lesser(rule.segments, most_segments);
      prior.k.variance = physics::square(0.03 * band_.widest / rule.segments);
    } else {
      const float room = widest_group - band_.widest * per_k;
      division.merged += static_cast<int>(
          lesser(room * physics::reciprocal(band_.pitch * per_k + 1e-9F), float{band_channels}));
    }
    const Slice met = exposed_.scene.channels_in(band_, band_.bin(meeting_.k.low - band_.widest),
                                                 band_.bin(meeting_.k.high + band_.widest));
    // The groups start at the band's first channel, so that they stay as the spot moves.
    const int first = met.first / division.merged * division.merged;
    division.groups = met.count > 0 ? (met.end() - 1 - first) / division.merged + 1 : 0;
    division.channels = {band_.channels.first + first, band_.channels.count - first};
  }

  static EXABRAGG_INLINE void divide_scan(Division& division, const Ruler& ruler, Vec3 by_angle,
                                          const Window& window, float added) {
    using physics::greater, physics::lesser;
    constexpr double most_met = 1000;
    division.scan_rule = {};
    division.scan_segments = {0, 1};
    if (division.scan_step == 0) {
      return;
    }
    physics::LineRule& rule = division.scan_rule;
    rule = rule_for(ruler, division.scan_step * by_angle, added);
    if (rule.segments > 1) {
      const double per_step = physics::reciprocal(division.scan_step);
      const double half = window.half * per_step;
      if (2 * half * rule.segments > most_met) {
        rule.segments = static_cast<int>(most_met / (2 * half));
      }
      const double middle = std::fma(window.middle, per_step, 0.5);
      // A segment's Gaussians reach a little past its ends.
      const int first = greater(static_cast<int>((middle - half) * rule.segments - 0.1), 0);
      const int last =
          lesser(static_cast<int>((middle + half) * rule.segments + 0.1), rule.segments - 1);
      division.scan_segments = {first, last - first + 1};
    }
  }

  const ExposedPanel& exposed_;
  const Square& square_;
  const Meeting& meeting_;
  const Lattice& lattice_;
  const Blur& blur_;
  const Band& band_;
};

} // namespace exabragg::render
