// Decides how a spot is divided into patches. Each of its distributions is divided only as finely
// as the others leave it sharp.
#pragma once

#include "simtbx/physics/pixel_share.hpp"
#include "simtbx/spots/division.hpp"
#include "simtbx/spots/projection.hpp"
#include "simtbx/spots/reach.hpp"

namespace exabragg::spots {

/// The covariance of (ε, x, y) has the `diagonal` (εε, xx, yy), and (εx, εy, xy) `across` it.
struct Covariance {
  Vec3 diagonal, across;

  /// The covariance once a variable with these derivatives and this variance has been added.
  [[nodiscard]] EXABRAGG_INLINE Covariance with(Vec3 by, double variance) const {
    return {multiply_add(variance, Vec3{by.x * by.x, by.y * by.y, by.z * by.z}, diagonal),
            multiply_add(variance, Vec3{by.x * by.y, by.x * by.z, by.y * by.z}, across)};
  }
};

/// The least variance in any direction of a Gaussian on a panel.
EXABRAGG_INLINE float least_variance(float xx, float xy, float yy, float determinant) {
  const float half_gap = physics::root(physics::square(0.5F * (xx - yy)) + xy * xy);
  return determinant * physics::reciprocal(0.5F * (xx + yy) + half_gap);
}

/// Measures lengths in (ε, x, y) by the deviations of a Gaussian there. It only decides how a spot
/// is divided, so float32 serves once the covariance has been factored.
class Ruler {
public:
  EXABRAGG_INLINE explicit Ruler(const Covariance& covariance) {
    const auto& [diagonal, across] = covariance;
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
    return least_variance(xx_, xy_, yy_, determinant_);
  }
  /// The variances and the covariance there, as xx, xy and yy.
  [[nodiscard]] EXABRAGG_INLINE Vec3f on_panel() const { return {xx_, xy_, yy_}; }

  /// The variance by which a spot that is long and thin smooths its own crossing of a pixel's edge.
  /// It is 0 if the spot lies along a row or a column, and a longer spot than a pixel adds no more.
  [[nodiscard]] EXABRAGG_INLINE float slant2() const {
    const float narrowest = narrowest2();
    return physics::greater(physics::lesser(xx_, yy_) - narrowest, 0.0F) *
           physics::lesser(0.16F * physics::reciprocal(xx_ + yy_ - narrowest), 1.0F);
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

/// `narrowest2` is a patch's least variance in any direction.
EXABRAGG_INLINE Sharpness sharpness_of(float narrowest2) {
  const auto below = [&]<int order>(std::integral_constant<int, order>) {
    return narrowest2 < physics::square(physics::WideShare<order, float>::narrowest) ? 1 : 0;
  };
  return static_cast<Sharpness>(below(std::integral_constant<int, 1>{}) +
                                below(std::integral_constant<int, 2>{}) +
                                below(std::integral_constant<int, 3>{}));
}

/// The factor from a patch's mass times w F² to its photons, for the whole mosaic.
EXABRAGG_INLINE double photons_per_mass(const ExposedPanel& exposed, const Lattice& lattice,
                                        Miller index) {
  return exposed.exposure.photons_per_electron2 * lattice.spot_factor *
         exposed.scene.blurs[lattice.blur].volume * lattice.debye_waller(index);
}

/// Works out the Division of one spot.
class Divider {
public:
  EXABRAGG_INLINE Divider(const ExposedPanel& exposed, const Pairing& pairing)
      : exposed_(exposed), pairing_(pairing), lattice_(exposed.scene.lattices[pairing.lattice]),
        blur_(exposed.scene.blurs[lattice_.blur]), band_(exposed.scene.bands[pairing.band]) {}

  /// No k outside `reaching` brings the reflection to Ewald's sphere. A crystal that has a size
  /// needs a `projection`, which gets all but its place in the list and its factors.
  EXABRAGG_CALLED void divide(Division& division, Miller index, const Blur::Part& part,
                              Interval reaching, Projection* projection = nullptr) const {
    division.index = index;
    division.row = exposed_.scene.amplitudes.row(index);
    division.g = lattice_.reciprocal_cell * index.as<double>();
    division.spread = part.spread;
    division.photons = part.weight * photons_per_mass(exposed_, lattice_, index);
    division.k = reaching;
    const physics::Setting& setting = pairing_.setting;
    const physics::Reflection<double> rounded{division.g,
                                              diagonal(blur_.domain_rounding) * blur_.domain,
                                              blur_.mosaic_rounding * part.spread};
    const Window window = scan_window(division);
    const double k = 0.5 * (reaching.low + reaching.high);
    const physics::Photon<double> photon(setting, rounded, k, window.middle, {}, 1);
    if (window.half < 0 || photon.cos_incidence < physics::least_cos_incidence) {
      return;
    }
    const double secant = physics::reciprocal(photon.cos_incidence);
    const auto x = photon.place(setting.to_x, 0, secant);
    const auto y = photon.place(setting.to_y, 0, secant);
    const Linear linear{photon.excess_derivatives(), x.derivatives, y.derivatives};

    Covariance unnarrowed = linear.covariance({});
    const Ruler whole(unnarrowed);
    division.sharpness = sharpness_of(whole.narrowest2());
    // This much of a pixel's variance helps to blur the spot's lines.
    const float added = physics::lesser(physics::greater(0.5F * whole.narrowest2(), whole.slant2()),
                                        pixel_variance);
    if (projection != nullptr) {
      const double variance =
          unnarrowed.with({linear.excess.k, 0, 0}, physics::square(reaching.length()) / 12)
              .diagonal.x;
      projection->ray = photon.direction.as<float>();
      projection->k = static_cast<float>(k);
      place_in_time(*projection, exposed_.scene, lattice_, pairing_.orientation,
                    passage(window.middle, photon.excess, linear.excess.angle, variance));
      division.parts = divide_projection(*projection, whole, division.g, added);
      unnarrowed = with_footprint(unnarrowed, projection->ray, whole.narrowest2());
    }
    const Vec3 by_depth{0, x.per_depth_mm, y.per_depth_mm};
    const double rate = exposed_.exposure.continuum.attenuation_per_mm * secant;
    const double thickness_mm = exposed_.exposure.continuum.thickness_mm;
    // A sensor blurs the arc as well, by more than this deviation in its depth.
    const double blur_mm = 0.2 * thickness_mm * physics::reciprocal(1 + 0.3 * rate * thickness_mm);
    const float arc2 = divide_arc(division, photon, linear,
                                  Ruler(unnarrowed.with(by_depth, blur_mm * blur_mm)), k);
    divide_fan(division, photon, static_cast<float>(k), arc2);
    const Vec3 by_arc{dot(division.arc, linear.excess.mosaic), dot(division.arc, linear.x.mosaic),
                      dot(division.arc, linear.y.mosaic)};
    const Covariance narrowed = unnarrowed.with(by_arc, -division.arc_narrowed);
    const Ruler ruler(narrowed);
    divide_depth(division, ruler, by_depth, rate, added);

    const Vec3 by_k{linear.excess.k, linear.x.k, linear.y.k};
    const Vec3 by_angle{linear.excess.angle, linear.x.angle, linear.y.angle};
    divide_spectrum(division, narrowed, ruler, by_k, by_angle, added);
    // About the least deviation of k that a finely divided channel has.
    const physics::LineRule& channel = division.channel_rule;
    const double finest = 0.03 * band_.widest / channel.segments;
    // Beside the axis the reflection turns back, and its curved path needs shorter Gaussians.
    const double steepest = by_angle.x + (by_angle.x < 0 ? -3 : 3) * window.bending;
    divide_scan(division,
                channel.order >= physics::LineRule::highest_order
                    ? Ruler(narrowed.with(by_k, finest * finest))
                    : ruler,
                {steepest, by_angle.y, by_angle.z}, window, added);
    division.turns = physics::greater(division.scan_segments.count, 0) * division.scan_rule.order *
                     (2 * division.arc_half + 1);
  }

private:
  /// A pixel smooths a sharp line about as much as a Gaussian of this variance does.
  static constexpr float pixel_variance = 1 / 16.F;

  struct Linear {
    physics::Derivatives<double> excess, x, y;

    [[nodiscard]] EXABRAGG_INLINE Covariance covariance(const physics::Prior<double>& prior) const {
      using physics::covariance;
      return {
          {covariance(prior, excess, excess), covariance(prior, x, x), covariance(prior, y, y)},
          {covariance(prior, excess, x), covariance(prior, excess, y), covariance(prior, x, y)}};
    }
  };

  /// The scan angles at which the reflection may touch Ewald's sphere; none if `half` is negative.
  struct Window {
    double middle, half;
    double bending; ///< The derivative of ε by the angle changes by no more than this within it.
  };

  /// Ewald's sphere is met where g²/2k + i·g is 0. Over a step that is a parabola in the angle, and
  /// each round bounds it more tightly by a line.
  [[nodiscard]] EXABRAGG_INLINE Window scan_window(const Division& division) const {
    using physics::greater, physics::lesser;
    const Continuum& continuum = exposed_.exposure.continuum;
    Window window{0, 0.5 * continuum.step, 0};
    if (continuum.step == 0) {
      return window;
    }
    const Vec3 g = pairing_.setting.turn * division.g;
    const Vec3 moving = cross(continuum.axis, g);
    const double slope = dot(pairing_.setting.beam, moving);
    const double curvature = dot(pairing_.setting.beam, cross(continuum.axis, moving));
    const auto length2 = static_cast<float>(norm2(g));
    const float turned = static_cast<float>(division.spread) * blur_.widest_mosaic;
    const float stray =
        reach_in_deviations *
        physics::root(physics::square(blur_.widest_domain) +
                      length2 * (turned * turned + physics::square(continuum.widest_divergence)));
    const double most = 0.5 * norm2(g) * physics::reciprocal(double{division.k.low});
    const double least = 0.5 * norm2(g) * physics::reciprocal(double{division.k.high});
    const double level = dot(pairing_.setting.beam, g) + 0.5 * (most + least);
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

  /// The mosaic draws a spot out along its ring, which curves, and which a tilted panel shows in
  /// perspective. Gaussians that are s times as long as the arc leave s⁴ of that error.
  /// Gives the variance of K along the whole arc.
  EXABRAGG_INLINE float divide_arc(Division& division, const physics::Photon<double>& photon,
                                   const Linear& linear, const Ruler& ruler, double k) const {
    using physics::greater, physics::lesser, physics::reciprocal, physics::root, physics::square;
    constexpr float tolerance = 0.004F;
    division.arc = {};
    division.arc_half = 0;
    division.arc_spacing = division.arc_narrowed = 0;
    const physics::Setting& setting = pairing_.setting;
    const Vec3 around = cross(setting.beam, photon.direction);
    const Vec3 tangent = physics::inverse_root(norm2(around) + 1e-30) * around;
    const Vec3 rocking = linear.excess.mosaic;
    const Vec3 moving = photon.derivatives_of(tangent).mosaic;
    const Vec3 arc =
        multiply_add(-dot(moving, rocking) * reciprocal(norm2(rocking) + 1e-60), rocking, moving);
    const double length2 = norm2(arc);
    const auto bend = static_cast<float>(0.5 * length2 * reciprocal(norm2(photon.g) + 1e-30));
    const Vec3 inwards = photon.response(photon.g);
    const float sag = bend * ruler.length(inwards, pixel_variance);
    // A pixel hides the sag of a thin arc, except where the arc runs along its edge.
    const float bare_sag = bend * ruler.length(inwards, 1e-4F + ruler.slant2());
    const float at_edge = root(sag * bare_sag);
    const auto skew = root(static_cast<float>(
        length2 * square(dot(tangent, setting.normal) * reciprocal(k * photon.cos_incidence))));
    const float error = greater(0.6F * sag, 0.3F * at_edge) +
                        greater(0.9F * sag * sag, 0.25F * at_edge * bare_sag) + skew;
    if (error <= tolerance) {
      return static_cast<float>(length2);
    }
    division.arc = physics::inverse_root(length2) * arc;
    if (error <= 2 * tolerance) { // Gauss and Hermite's rule with three nodes serves.
      division.arc_narrowed = 0.3;
      division.arc_spacing = 0.9486832980505138; // √(3 × 0.3).
      division.arc_half = 1;
      return static_cast<float>(length2);
    }
    const float kept = lesser(greater(root(tolerance * reciprocal(error)), 1e-3F), 0.45F);
    const float spacing = widest_spacing * root(kept * (1 - kept));
    division.arc_spacing = spacing;
    division.arc_narrowed = 1 - kept;
    division.arc_half =
        static_cast<int>(reach_in_deviations * root(1 - kept) * reciprocal(spacing));
    return static_cast<float>(length2);
  }

  /// The domains' size and the divergence spread the rays in a fan, which a steep panel shows in
  /// perspective. As with the arc, parts that are s times as wide leave s⁴ of that error.
  EXABRAGG_INLINE void divide_fan(Division& division, const physics::Photon<double>& photon,
                                  float k, float arc2) const {
    using physics::greater, physics::lesser, physics::reciprocal, physics::root, physics::square;
    constexpr float tolerance = 0.004F;
    constexpr float widest = 0.1F; // Beyond this, parts of any width graze the panel.
    const physics::Setting& setting = pairing_.setting;
    const auto forwards = static_cast<float>(dot(photon.direction, setting.beam));
    const float per_k2 = reciprocal(k * k);
    // An offset along g moves the ray by 1 / cos θ times as much.
    const float fan2 =
        square(blur_.widest_domain) * per_k2 * 2 * reciprocal(greater(1 + forwards, 0.1F)) +
        square(exposed_.exposure.continuum.widest_divergence);
    const float secant2 = reciprocal(square(static_cast<float>(photon.cos_incidence)));
    if (const float skew2 = fan2 * (secant2 - 1); skew2 > square(tolerance)) {
      const float skew = lesser(root(skew2), widest);
      const float half =
          reach_in_deviations / widest_spacing * root(root(skew * (1.5F / tolerance)));
      division.fans = static_cast<std::uint8_t>(2 * static_cast<int>(half) + 3);
      return;
    }
    // A bound on the square of the derivative of ln(weight) by the ray's angle.
    const auto kept = static_cast<float>(physics::polarization(
        photon.direction, setting.beam, setting.electric, setting.kahn_factor));
    const auto air = static_cast<float>(setting.air_opacity);
    const float slope2 = 4 * (1 - kept) * reciprocal(greater(kept, 1e-6F)) +
                         (secant2 - 1) * greater(air * air * secant2, 1.0F);
    const float part2 = arc2 * per_k2 * static_cast<float>(1 - division.arc_narrowed);
    // A fan goes on widening in the sensor, which shows where that is close to the sample.
    const double thickness_mm = exposed_.exposure.continuum.thickness_mm;
    const double allowed_mm = tolerance * setting.distance_mm;
    bool deepens = false;
    if (thickness_mm > 2 * allowed_mm) {
      const double mean_mm =
          thickness_mm *
          physics::mean_depth(thickness_mm * pairing_.attenuation_per_mm * root(secant2));
      deepens = greater(std::fabs(mean_mm - pairing_.plane_mm), 0.4 * mean_mm) > allowed_mm;
    }
    division.fans = deepens || greater(fan2, part2) * slope2 > square(1.5F * tolerance) ? 1 : 0;
  }

  /// The shares of its step over which an even passage has the spot's mean time and variance. ε is
  /// `excess` at the angle `at`.
  [[nodiscard]] EXABRAGG_INLINE Interval passage(double at, double excess, double by_angle,
                                                 double variance) const {
    const double stride = exposed_.exposure.continuum.stride;
    if (std::fabs(by_angle * stride) < 1e-15) {
      return {0, 1};
    }
    const double per_change = physics::reciprocal(by_angle * stride);
    const double middle = 0.5 + (at * by_angle - excess) * per_change;
    const double half = physics::root(3 * variance) * std::fabs(per_change);
    // A rocking curve that is far wider than the step lights all of it, also with its tail.
    const double held = physics::lesser(physics::greater(middle, 0.0), 1.0);
    return Interval{0, 1}.within(
        {static_cast<float>(held - half), static_cast<float>(held + half)});
  }

  /// Merges as many of the lit cells along each axis as the spot blurs. Gives the number of parts.
  EXABRAGG_INLINE int divide_projection(Projection& projection, const Ruler& ruler, Vec3 g,
                                        float added) const {
    using physics::greater, physics::lesser, physics::reciprocal;
    projection.point = ruler.on_panel();
    const LitPose& lit = exposed_.scene.lit_poses[projection.pose];
    const Specimen& specimen = exposed_.scene.specimens[lit.specimen];
    const std::array<Vec3f, 2> shifts = shifts_of(exposed_.panel, projection.ray);
    const Mat3f edges = lit.cells.edges() * specimen.beam_axes;
    // Damage takes most from the middle of a beam.
    const float widening = 1.1F + 0.1F * specimen.fading_A2_per_MGy * specimen.dose_bound_MGy *
                                      static_cast<float>(norm2(g));
    const auto blocks_along = [&](int axis) {
      const Vec3f edge{0, dot(shifts[0], edges[axis]), dot(shifts[1], edges[axis])};
      const int cells = lit.cells.counts[axis];
      const auto all = static_cast<float>(cells);
      const float per_length = reciprocal(ruler.length(edge.as<double>(), added) + 1e-9F);
      // In cells, the width of a uniform body with this one's variance.
      const float even =
          physics::root(12 * norm2(physics::by_axis(specimen.deviations_um, edges[axis]))) *
          reciprocal(norm2(edges[axis]) + 1e-30F);
      const float blurred = lit.widest.deviations * per_length;
      const float merged =
          blurred > even * widening && even > 0
              ? all
              : greater(blurred, lit.widest.pixels *
                                     lesser(all, physics::inverse_root(norm2(edge) + 1e-18F)));
      const int most = static_cast<int>(greater(lesser(merged, all), 1.0F));
      return specimen.has_footprint ? (cells + most - 1) / most : 1;
    };
    projection.blocks = {blocks_along(0), blocks_along(1), blocks_along(2)};
    return projection.blocks.x * projection.blocks.y * projection.blocks.z;
  }

  /// A footprint helps to blur the spot's other lines, but its edges keep some of their ripple.
  [[nodiscard]] EXABRAGG_INLINE Covariance with_footprint(Covariance covariance, Vec3f ray,
                                                          float narrowest2) const {
    const Vec3f deviations = exposed_.scene.specimens[blur_.specimen].deviations_um;
    const std::array<Vec3f, 2> shifts = shifts_of(exposed_.panel, ray);
    for (int axis = 0; axis < 3; ++axis) {
      const Vec3f shift{0, shifts[0][axis], shifts[1][axis]};
      covariance =
          covariance.with(shift.as<double>(),
                          physics::lesser(0.6F * physics::square(deviations[axis]),
                                          narrowest2 * physics::reciprocal(norm2(shift) + 1e-20F)));
    }
    return covariance;
  }

  static EXABRAGG_INLINE physics::LineRule rule_for(const Ruler& ruler, Vec3 line, float added) {
    return physics::LineRule::of(ruler.length(line, added), ruler.length(line, pixel_variance));
  }

  EXABRAGG_INLINE void divide_depth(Division& division, const Ruler& ruler, Vec3 per_mm,
                                    double rate, float added) const {
    constexpr double opaque = 13; // No photon is followed through more attenuation lengths.
    constexpr int most_segments = 128;
    const Continuum& continuum = exposed_.exposure.continuum;
    division.depth_rule = {};
    division.depth_mm = continuum.thickness_mm;
    if (continuum.thickness_mm > 0) {
      if (rate * division.depth_mm > opaque) {
        division.depth_mm = opaque / rate;
      }
      physics::LineRule& rule = division.depth_rule;
      rule = rule_for(ruler, division.depth_mm * per_mm, added).decaying(rate * division.depth_mm);
      rule.segments = physics::lesser(rule.segments, most_segments);
    }
  }

  EXABRAGG_INLINE void divide_spectrum(Division& division, const Covariance& covariance,
                                       const Ruler& ruler, Vec3 by_k, Vec3 by_angle,
                                       float added) const {
    using physics::greater, physics::lesser;
    constexpr float widest_group = 0.8F; // In deviations.
    constexpr int most_segments = 1024;
    // Close to the beam k hardly moves a spot, but the photons still go as 1 / k².
    const float least_per_k = 100 * physics::reciprocal(band_.k_low);
    const float per_k = greater(ruler.length(by_k, added), least_per_k);
    division.channel_rule = {};
    division.merged = 1;
    if (band_.widest * per_k > widest_group) {
      // A frame is a box in the angle, which smooths a channel as a pixel does. It counts for
      // less, since the ripple that it leaves is in a whole spot's photons.
      const Ruler boxed(
          covariance.with(by_angle, pixel_variance / 16 * physics::square(pairing_.scan_step)));
      division.channel_rule =
          physics::LineRule::of(band_.widest * per_k,
                                band_.widest *
                                    greater(boxed.length(by_k, pixel_variance), least_per_k))
              .at_most(most_segments);
    } else {
      // Lines have the variance of channels that fill the gaps between them.
      const float room = greater(widest_group - greater(band_.widest, band_.pitch) * per_k, 0.0F);
      division.merged += static_cast<int>(
          lesser(room * physics::reciprocal(band_.pitch * per_k + 1e-9F), float{band_channels}));
    }
    const Slice met = exposed_.scene.channels_in(band_, band_.bin(division.k.low - band_.widest),
                                                 band_.bin(division.k.high + band_.widest));
    // The groups start at the band's first channel, so that they stay as the spot moves.
    const int first = met.first / division.merged * division.merged;
    const int groups = met.count > 0 ? (met.end() - 1 - first) / division.merged + 1 : 0;
    division.spectra = groups * division.channel_rule.count();
    division.channels = {band_.channels.first + first, band_.channels.count - first};
  }

  EXABRAGG_INLINE void divide_scan(Division& division, const Ruler& ruler, Vec3 by_angle,
                                   const Window& window, float added) const {
    using physics::greater, physics::lesser;
    constexpr double most_met = 512;
    division.scan_rule = {};
    division.scan_segments = {0, 1};
    if (pairing_.scan_step == 0) {
      return;
    }
    physics::LineRule& rule = division.scan_rule;
    rule = rule_for(ruler, pairing_.scan_step * by_angle, added);
    if (rule.segments > 1) {
      const double per_step = physics::reciprocal(pairing_.scan_step);
      const double half = window.half * per_step;
      rule = rule.at_most(most_met * physics::reciprocal(2 * half + 1e-12));
      const double middle = std::fma(window.middle, per_step, 0.5);
      const int first =
          greater(static_cast<int>((middle - half) * rule.segments - rule.overhang()), 0);
      const int last = lesser(static_cast<int>((middle + half) * rule.segments + rule.overhang()),
                              rule.segments - 1);
      division.scan_segments = {first, last - first + 1};
    }
  }

  const ExposedPanel& exposed_;
  const Pairing& pairing_;
  const Lattice& lattice_;
  const Blur& blur_;
  const Band& band_;
};

} // namespace exabragg::spots
