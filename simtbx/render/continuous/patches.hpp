// Makes the patches of a square's spots, a row of lanes at a time, and hands each row to a sink:
// the image's sum or, for fitting, its adjoint.
#pragma once

#include "simtbx/render/continuous/divider.hpp"

namespace exabragg::render {

/// Which of a division's Gaussians a patch has.
struct PatchNumber {
  int spectrum, turn, depth;

  [[nodiscard]] EXABRAGG_INLINE bool lands_with(const PatchNumber& other) const {
    return spectrum == other.spectrum && turn == other.turn;
  }
};

/// One Gaussian of the spectrum.
struct SpectrumPart {
  Slice channels;
  double intensity; ///< This is Σ w F² over the channels, which is 0 if they miss the square.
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
    const bool met = mean + reach >= division.k.low && mean - reach <= division.k.high;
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

EXABRAGG_INLINE TurnPart turn_part(const Scene& scene, const Division& division, int number) {
  const int arcs = 2 * division.arc_half + 1;
  const int scan = number / arcs;
  const physics::LineRule& rule = division.scan_rule;
  const physics::LineNode node = rule.node(
      scene.line_nodes, division.scan_segments.first + scan / rule.order, scan % rule.order);
  TurnPart part{
      node.weight,
      0,
      {division.scan_step * node.mean, physics::square(division.scan_step * node.deviation)},
      division.arc_spacing * (number - scan * arcs - division.arc_half)};
  if (arcs > 1) {
    const auto per_deviation =
        physics::reciprocal(physics::root(static_cast<float>(division.arc_narrowed)));
    const float miss2 = physics::square(static_cast<float>(part.along_arc) * per_deviation);
    part.miss2 = miss2;
    part.share *=
        physics::normal_peak * division.arc_spacing * per_deviation * physics::bell(miss2);
  }
  return part;
}

/// Where the photons of one Gaussian of the spectrum and one turn land. The mass is in photons.
template <class T>
EXABRAGG_INLINE physics::Landing<T>
landing_of(const Division& division, const physics::Reflection<T>& reflection,
           const physics::Normal<T>& k, const SpectrumPart& spectrum, const TurnPart& turn) {
  const physics::Prior<T> prior{k, turn.angle, division.arc, turn.along_arc, division.arc_narrowed};
  const double most_miss2 = reach_in_deviations * reach_in_deviations - turn.miss2;
  physics::Landing<T> landing = physics::land(division.setting, reflection, prior, most_miss2);
  landing.patch.mass =
      T(division.photons * spectrum.intensity * spectrum.share * turn.share) * landing.patch.mass;
  landing.miss2 += turn.miss2;
  return landing;
}

/// The part of a landing that Gaussian `number` of the sensor's depth absorbs.
template <class T>
EXABRAGG_INLINE physics::Patch<T> patch_of(const Scene& scene, const Division& division,
                                           const physics::Landing<T>& landing, int number) {
  if (division.depth_mm == 0) {
    return landing.patch;
  }
  const physics::LineRule& rule = division.depth_rule;
  const physics::LineNode node =
      rule.node(scene.line_nodes, number / rule.order, number % rule.order);
  const physics::Layer layer{division.depth_mm * node.weight, division.depth_mm * (node.mean + 0.5),
                             physics::square(division.depth_mm * node.deviation)};
  return physics::absorbed(landing, layer, division.plane_mm, division.attenuation_per_mm);
}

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
  use([&](Real dx, Real dy) { return share.at(dx, dy); });
}
template <class Real, class Use>
EXABRAGG_INLINE void with_formula(const physics::SharpShare<Real>& share, Use use) {
  if (share.is_slim()) {
    use([&](Real dx, Real dy) { return share.from_line(dx, dy); });
  } else {
    use([&](Real dx, Real dy) { return share.from_round(dx, dy); });
  }
}

template <class Real>
EXABRAGG_INLINE void stage_patch(StagedPatch<Real>& staged, physics::Patch<double> patch,
                                 double miss2, Sharpness sharpness) {
  using physics::greater, physics::root;
  constexpr double least_variance = 1e-8; // float32 could not place a narrower patch.
  patch.xx += least_variance;
  patch.yy += least_variance;
  const auto reach2 = static_cast<float>(reach_in_deviations * reach_in_deviations - miss2);
  const double slope = patch.xy * physics::reciprocal(patch.xx);
  const auto reach_of = [&](double variance) {
    return root(reach2 * static_cast<float>(greater(variance, 0.0))) + 0.5F;
  };
  StagedPatch<Real> made;
  made.x = static_cast<Real>(patch.x);
  made.y = static_cast<Real>(patch.y);
  made.photons = static_cast<Real>(patch.mass);
  made.slope = static_cast<float>(slope);
  made.reach = {reach_of(patch.xx), reach_of(patch.yy),
                reach_of(patch.yy - slope * patch.xy) + 0.5F * std::fabs(made.slope)};
  made.blocks = 0;
  for (int block = 0; block < Square::blocks; ++block) {
    const bool touched =
        made.touches(Square::block_x(block), Square::block_y(block),
                     0.5F * (Square::block_width - 1), 0.5F * (Square::block_height - 1));
    made.blocks |= static_cast<std::uint32_t>(touched) << block;
  }
  if (made.blocks != 0) {
    with_share<Real>(sharpness,
                     [&](auto share) { made.shape = decltype(share)::type::shape_of(patch); });
    staged = made;
  }
}

/// A row of staged patches, which are numbered consecutively.
struct PatchRow {
  int first_spectrum, first, count;
  int turns, depths;

  [[nodiscard]] EXABRAGG_INLINE PatchNumber number(int i) const {
    const auto landing = static_cast<unsigned>(first + i) / static_cast<unsigned>(depths);
    const auto spectrum = landing / static_cast<unsigned>(turns);
    return {first_spectrum + static_cast<int>(spectrum),
            static_cast<int>(landing - spectrum * turns),
            first + i - static_cast<int>(landing) * depths};
  }
};

/// Stages the patches of one row.
template <class Real>
EXABRAGG_INLINE void stage_row(const Worker& worker, const Scene& scene, const PatchRow& row) {
  auto& scratch = worker.scratch<PatchScratch<Real>>();
  const Division& division = scratch.division;
  // A CPU's thread makes many patches in turn, and neighbours share their landing.
  PatchNumber last{-1, -1, -1};
  physics::Landing<double> landing{};
  worker.share(row.count, [&](int i) {
    const PatchNumber number = row.number(i);
    if (device::lanes_per_thread == 1 || !number.lands_with(last)) {
      landing.miss2 = HUGE_VAL;
      if (const SpectrumPart spectrum = spectrum_part(scene, division, number.spectrum);
          spectrum.intensity > 0) {
        landing = landing_of(division, division.reflection, spectrum.k, spectrum,
                             turn_part(scene, division, number.turn));
      }
      last = number;
    }
    scratch.patches[i].blocks = 0;
    if (landing.miss2 < reach_in_deviations * reach_in_deviations) {
      stage_patch(scratch.patches[i], patch_of(scene, division, landing, number.depth),
                  landing.miss2, division.sharpness);
    }
  });
}

/// For each spot that reaches a square, calls use(meeting, row) for each row of its patches once
/// they are staged, and then finish(meeting). Patches come in an order that depends on the shot
/// alone.
template <class Real, class Use, class Finish>
EXABRAGG_INLINE void for_each_patch_row(const Worker& worker, const ExposedPanel& exposed,
                                        const Square& square, const Use& use,
                                        const Finish& finish) {
  Division& division = worker.scratch<PatchScratch<Real>>().division;
  for_each_meeting(worker, exposed, square, [&](const Meeting& meeting) {
    worker.share(1, [&](int /*only*/) {
      if (!Divider(exposed, square, meeting).divide(division)) {
        division.groups = 0;
      }
    });
    if (division.groups == 0) {
      return;
    }
    PatchRow row{0, 0, 0, division.turn_count(), division.depth_rule.count()};
    // Patches are numbered in runs of the spectrum, so that no number overflows.
    const int run = physics::greater((1 << 24) / (row.turns * row.depths), 1);
    for (; row.first_spectrum < division.spectrum_count(); row.first_spectrum += run) {
      const int count = physics::lesser(run, division.spectrum_count() - row.first_spectrum) *
                        row.turns * row.depths;
      for (row.first = 0; row.first < count; row.first += device::lanes) {
        row.count = physics::lesser(count - row.first, device::lanes);
        stage_row<Real>(worker, exposed.scene, row);
        use(meeting, row);
      }
    }
    finish(meeting);
  });
}

} // namespace exabragg::render
