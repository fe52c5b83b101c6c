#include "simtbx/scene/plan.hpp"

#include <algorithm>
#include <numbers>

namespace exabragg::scene {
namespace {

/// With fewer channels than this, a table pays only where there are more rays than steps.
constexpr int fewest_tabulated_channels = 3;
/// Fine enough in sin θ / λ for a straight line to follow the curve of water.
constexpr double stol_step = 4e-5;
constexpr double most_steps = 32768;
/// Channels within this share of their k change Compton scattering by 1e-6 when they are joined.
constexpr double joined_width = 2e-3;

/// How many times the spectrum of `tabulated` is that of `pencil`, or 0 if it is another spectrum.
double multiple_of(Plan& plan, const Pencil& tabulated, const Pencil& pencil) {
  const auto base = part_of(plan.channels, tabulated.channels);
  const auto other = part_of(plan.channels, pencil.channels);
  const double ratio = other.front().weight / base.front().weight;
  const bool same = std::ranges::equal(base, other, [&](const Channel& a, const Channel& b) {
    return a.k == b.k && std::abs(a.weight * ratio - b.weight) <= 1e-9 * b.weight;
  });
  return same ? ratio : 0;
}

const std::vector<physics::CurvePiece>& pieces_of(const Background& background,
                                                  Plan::KnownCurve& known) {
  if (background.stol_per_A != known.background.stol_per_A ||
      background.amplitudes != known.background.amplitudes) {
    known = {background, physics::curve_pieces(background)};
  }
  return known.pieces;
}

void plan_table(Plan& plan, Exposure& exposure, const Detector& detector, double deflection) {
  const auto pencils = part_of(plan.pencils, exposure.pencils);
  const auto tabulated =
      std::ranges::max_element(pencils, {}, [](const Pencil& p) { return p.channels.count; });
  // The sensor's depth may take a ray past the table; it is then summed directly.
  const double range = deflection + 0.01;
  const double k_max = plan.channels[tabulated->channels.end() - 1].k;
  const double steps = std::min(std::ceil(range * k_max / 2 / stol_step), most_steps);
  const double rays =
      static_cast<double>(detector.pixel_count()) * exposure.samples() * exposure.pencils.count;
  if (tabulated->channels.count < fewest_tabulated_channels && rays < steps) {
    return;
  }
  for (Pencil& pencil : pencils) {
    pencil.table_share = multiple_of(plan, *tabulated, pencil);
  }
  // Both precisions find a ray's step with the very same factor.
  exposure.table = {{plan.angle_steps, static_cast<int>(steps)},
                    exposure.pencils.first + static_cast<int>(tabulated - pencils.begin()),
                    std::ranges::all_of(pencils, [](const Pencil& p) { return p.table_share > 0; }),
                    static_cast<float>(steps / range)};
  plan.angle_steps = exposure.table.steps.end();
}

Curve curve_of(Plan& plan, const Exposure& exposure, const Background& background,
               Plan::KnownCurve& known) {
  const Slice pieces = appended(plan.pieces, [&] {
    const auto& own = pieces_of(background, known);
    plan.pieces.insert(plan.pieces.end(), own.begin(), own.end());
  });
  return {pieces, background.effective_molecules() / exposure.molecules};
}

/// Adds a channel at the mean k of each run of a pencil's near ones.
void join_channels(Plan& plan, std::span<const Channel> channels) {
  for (auto next = channels.begin(); next != channels.end();) {
    const double k_end = next->k * (1 + joined_width);
    Channel joined = *next;
    for (++next; next != channels.end() && next->k < k_end; ++next) {
      joined.weight += next->weight;
      joined.k += (next->k - joined.k) * next->weight / joined.weight;
    }
    plan.joined_channels.push_back(joined);
  }
}

void plan_compton(Plan& plan, Exposure& exposure, const Curve& curve) {
  exposure.compton_curves = appended(plan.curves, [&] { plan.curves.push_back(curve); });
  const auto pieces = part_of(plan.pieces, curve.pieces);
  for (Pencil& pencil : part_of(plan.pencils, exposure.pencils)) {
    pencil.joined_channels = appended(plan.joined_channels, [&] {
      join_channels(plan, part_of(plan.channels, pencil.channels));
    });
    const auto unpolarized = [&](double length) {
      double sum = 0;
      for (const Channel& channel : part_of(plan.joined_channels, pencil.joined_channels)) {
        const double stol = length * channel.k / 2;
        const auto after = std::ranges::upper_bound(pieces, stol, {}, &physics::CurvePiece::start);
        sum += channel.weight * (after - 1)->intensity(stol) *
               physics::Recoil(length, channel.k).unpolarized(exposure.compton_slope);
      }
      return curve.share * sum;
    };
    pencil.unpolarized =
        physics::UnpolarizedCompton::through(unpolarized(std::numbers::sqrt2), unpolarized(2));
  }
}

FluorescenceLine line_of(const Fluorescence& line, const Exposure& exposure, const Sensor& sensor) {
  const double length_mm =
      line.attenuation_length_mm.value_or(sensor.attenuation_length_mm.value_or(1));
  return {line.electrons2 / exposure.molecules, sensor.thickness_mm / exposure.layers / length_mm,
          line.air_attenuation_per_mm};
}

} // namespace

void plan_background(Plan& plan, Exposure& exposure, const Shot& shot, const Detector& detector,
                     double deflection) {
  exposure.table.steps.first = plan.angle_steps;
  for (const Background& background : shot.backgrounds) {
    exposure.molecules += background.molecules;
    if (background.image) {
      plan.image_scales.push_back(background.scale);
      if (plan.exposures.empty()) {
        plan.images.push_back(background.image);
      }
    }
  }
  if (exposure.molecules == 0) {
    return;
  }
  plan.known_curves.resize(shot.backgrounds.size() + 1);
  exposure.curves = appended(plan.curves, [&] {
    for (std::size_t i = 0; i < shot.backgrounds.size(); ++i) {
      if (!shot.backgrounds[i].image) {
        plan.curves.push_back(curve_of(plan, exposure, shot.backgrounds[i], plan.known_curves[i]));
      }
    }
  });
  const Inelastic& inelastic = shot.inelastic;
  if (inelastic.compton) {
    exposure.compton_slope = inelastic.compton_slope;
    plan_compton(plan, exposure,
                 curve_of(plan, exposure, *inelastic.compton, plan.known_curves.back()));
  }
  exposure.lines = appended(plan.lines, [&] {
    for (const Fluorescence& line : inelastic.lines) {
      plan.lines.push_back(line_of(line, exposure, detector.sensor()));
    }
  });
  plan_table(plan, exposure, detector, deflection);
}

} // namespace exabragg::scene
