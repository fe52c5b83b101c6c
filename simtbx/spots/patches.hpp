// Makes the patches of a divided spot: for images, and in dual numbers for fits and refinements.
#pragma once

#include "simtbx/physics/perspective.hpp"
#include "simtbx/physics/pixel_share.hpp"
#include "simtbx/spots/division.hpp"
#include "simtbx/spots/projection.hpp"

namespace exabragg::spots {

/// One Gaussian of the spectrum.
struct SpectrumPart {
  Slice channels;
  double intensity; ///< Σ w F² over the channels, which is 0 if they miss the sphere.
  double share;     ///< The Gaussian has this much of the intensity.
  physics::Normal<double> k;
};

/// The mean and variance of k in a channel.
EXABRAGG_INLINE physics::Normal<double> moments_of(ChannelEdges edges) {
  return {0.5 * (edges.low + edges.high), physics::square(edges.high - edges.low) * (1 / 12.)};
}

EXABRAGG_INLINE SpectrumPart spectrum_part(const Scene& scene, const Division& division,
                                           int number) {
  const physics::LineRule& rule = division.channel_rule;
  if (division.merged == 1) {
    const int within = rule.count() == 1 ? 0 : number % rule.count();
    const int channel =
        division.channels.first + (rule.count() == 1 ? number : number / rule.count());
    const ChannelEdges edges = scene.edges[channel];
    const double width = edges.high - edges.low;
    const physics::LineNode node =
        rule.node(scene.line_nodes, within / rule.order, within % rule.order);
    const double mean = std::fma(width, node.mean + 0.5, edges.low);
    const double reach = reach_in_deviations * width * node.deviation;
    // The interval may end at this very line's k, rounded to float32.
    const bool met = static_cast<float>(mean + reach) >= division.k.low &&
                     static_cast<float>(mean - reach) <= division.k.high;
    return {{channel, 1},
            met ? scene.weighted_intensity(division.row, channel) : 0,
            node.weight,
            {mean, physics::square(width * node.deviation)}};
  }
  const Slice channels =
      Slice{division.channels.first + number * division.merged, division.merged}.within(
          division.channels);
  const double base = scene.channels[channels.first].k;
  Vec3 sums{};
  for (int channel = channels.first; channel < channels.end(); ++channel) {
    const auto [mean, variance] = moments_of(scene.edges[channel]);
    const double offset = mean - base;
    sums = multiply_add(scene.weighted_intensity(division.row, channel),
                        Vec3{1, offset, std::fma(offset, offset, variance)}, sums);
  }
  const double per_sum = physics::reciprocal(sums.x + 1e-300);
  const double offset = sums.y * per_sum;
  return {channels,
          sums.x,
          1,
          {base + offset, physics::greater(std::fma(-offset, offset, sums.z * per_sum), 0.0)}};
}

/// One Gaussian of the scan and one of the arc.
struct TurnPart {
  double share;
  double miss2; ///< The arc's Gaussian is this many deviations from its middle, squared.
  physics::Normal<double> angle;
  double along_arc;
};

EXABRAGG_INLINE TurnPart turn_part(const Scene& scene, const Pairing& pairing,
                                   const Division& division, int number) {
  const int arcs = 2 * division.arc_half + 1;
  const int scan = number / arcs;
  const physics::LineRule& rule = division.scan_rule;
  const physics::LineNode node = rule.node(
      scene.line_nodes, division.scan_segments.first + scan / rule.order, scan % rule.order);
  TurnPart part{
      node.weight,
      0,
      {pairing.scan_step * node.mean, physics::square(pairing.scan_step * node.deviation)},
      division.arc_spacing * (number - scan * arcs - division.arc_half)};
  if (arcs == 3) {
    part.share *= part.along_arc == 0 ? 2 / 3. : 1 / 6.;
  } else if (arcs > 3) {
    const auto per_deviation =
        physics::reciprocal(physics::root(static_cast<float>(division.arc_narrowed)));
    const float miss2 = physics::square(static_cast<float>(part.along_arc) * per_deviation);
    part.miss2 = miss2;
    part.share *=
        physics::normal_peak * division.arc_spacing * per_deviation * physics::bell(miss2);
  }
  return part;
}

/// All that a fit may vary of a spot, but for its spectrum. Its division is held.
template <class T> struct Scatterer {
  const physics::SettingOf<T>& setting;
  physics::Reflection<T> reflection;
  T brightness; ///< A factor of 1 on its photons.
};

EXABRAGG_INLINE Scatterer<double> scatterer_of(const Pairing& pairing, const Division& division) {
  return {pairing.setting, division.reflection(pairing), 1};
}

/// Where the photons of one Gaussian of the spectrum and one turn land. The mass is in photons.
template <class T>
EXABRAGG_CALLED physics::Landing<T>
landing_of(const Division& division, const Scatterer<T>& spot, const physics::Normal<T>& k,
           const SpectrumPart& spectrum, const TurnPart& turn, double reach2) {
  const physics::Prior<T> prior{k, turn.angle, division.arc, turn.along_arc, division.arc_narrowed};
  physics::Landing<T> landing =
      physics::land(spot.setting, spot.reflection, prior, reach2 - turn.miss2);
  landing.patch.mass = T(division.photons * spectrum.intensity * spectrum.share * turn.share) *
                       spot.brightness * landing.patch.mass;
  landing.miss2 += turn.miss2;
  return landing;
}

/// Gaussian `number` of the sensor's depth. All is 0 without a sensor.
EXABRAGG_INLINE physics::Layer layer_of(const Scene& scene, physics::LineRule rule, double depth_mm,
                                        int number) {
  const bool whole = rule.segments == 1; // That is usual, and needs no division.
  const physics::LineNode node = rule.node(scene.line_nodes, whole ? 0 : number / rule.order,
                                           whole ? number : number % rule.order);
  return {depth_mm * node.weight, depth_mm * (node.mean + 0.5),
          physics::square(depth_mm * node.deviation)};
}

/// The patch that one layer has of part `number` of a landing's fan of rays.
template <class T>
EXABRAGG_CALLED physics::Patch<T> fan_patch(const Pairing& pairing, const Division& division,
                                            physics::Landing<T> landing,
                                            const physics::Layer& layer, int number) {
  if (const int half = division.fans / 2; half > 0) {
    // The outermost parts then lie at the reach.
    const double width = reach_in_deviations / widest_spacing * physics::reciprocal(1.0 * half);
    const double narrowed = 1 - width * width;
    const double spacing = widest_spacing * width;
    const double miss = spacing * (number - half);
    landing =
        physics::Sight<T>(pairing.setting, landing).part(miss * physics::root(narrowed), narrowed);
    landing.patch.mass =
        T(physics::normal_peak * spacing * physics::bell(miss * miss)) * landing.patch.mass;
  }
  const double attenuation = pairing.attenuation_per_mm;
  const T deeper_mm = T(layer.depth_mm - pairing.plane_mm) -
                      physics::lift_of(layer, T(attenuation) * landing.secant);
  landing = physics::Sight<T>(pairing.setting, landing)
                .weighted(division.depth_mm * attenuation, deeper_mm);
  return division.depth_mm == 0 ? landing.patch
                                : physics::absorbed(landing, layer, pairing.plane_mm, attenuation);
}

/// The patches of one Gaussian of the spectrum, whose wavenumbers are now `k`, and one turn, for a
/// crystal that is a point or a Gaussian.
template <class T> class Patches { // NOLINT(*.Padding): only a CPU's duals leave gaps.
public:
  /// There are none if they miss Ewald's sphere by more deviations than the root of `reach2`.
  EXABRAGG_INLINE Patches(const Scene& scene, const Pairing& pairing, const Division& division,
                          const Scatterer<T>& spot, const SpectrumPart& spectrum,
                          const physics::Normal<T>& k, int turn,
                          double reach2 = reach_in_deviations * reach_in_deviations)
      : scene_(scene), pairing_(pairing), division_(division),
        landing_(landing_of(division, spot, k, spectrum, turn_part(scene, pairing, division, turn),
                            reach2)),
        count_(landing_.miss2 < reach2 ? division.point_patches() : 0), fans_(division.fans),
        depth_rule_(division.depth_rule), depth_mm_(division.depth_mm) {}

  [[nodiscard]] EXABRAGG_INLINE int count() const { return count_; }
  [[nodiscard]] EXABRAGG_INLINE double miss2() const { return landing_.miss2; }
  EXABRAGG_INLINE physics::Patch<T> operator[](int number) const {
    const auto layer = [&](int own) { return layer_of(scene_, depth_rule_, depth_mm_, own); };
    if (fans_ > 0) [[unlikely]] {
      return fan_patch(pairing_, division_, landing_, layer(number / fans_), number % fans_);
    }
    return depth_mm_ == 0 ? landing_.patch
                          : physics::absorbed(landing_, layer(number), pairing_.plane_mm,
                                              pairing_.attenuation_per_mm);
  }

private:
  const Scene& scene_;
  const Pairing& pairing_;
  const Division& division_;
  physics::Landing<T> landing_;
  int count_;
  /// A GPU would read the division's own again after each patch that it writes.
  int fans_;
  physics::LineRule depth_rule_;
  double depth_mm_;
};

} // namespace exabragg::spots
