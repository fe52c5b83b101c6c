#include "simtbx/scene/plan.hpp"

#include <algorithm>

namespace exabragg::scene {
namespace {

/// With fewer channels than this, a table pays only where there are more rays than steps.
constexpr int fewest_tabulated_channels = 3;
/// Fine enough in sin θ / λ for a straight line to follow the curve of water.
constexpr double stol_step = 4e-5;
constexpr double most_steps = 32768;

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

} // namespace

void plan_background(Plan& plan, Exposure& exposure, const Shot& shot, const Detector& detector,
                     double deflection) {
  exposure.table.steps.first = plan.angle_steps;
  for (const Background& background : shot.backgrounds) {
    exposure.molecules += background.molecules;
  }
  if (exposure.molecules == 0) {
    return;
  }
  plan.known_curves.resize(shot.backgrounds.size());
  exposure.curves = appended(plan.curves, [&] {
    for (std::size_t i = 0; i < shot.backgrounds.size(); ++i) {
      const Background& background = shot.backgrounds[i];
      const Slice pieces = appended(plan.pieces, [&] {
        const auto& known = pieces_of(background, plan.known_curves[i]);
        plan.pieces.insert(plan.pieces.end(), known.begin(), known.end());
      });
      plan.curves.push_back({pieces, background.molecules / exposure.molecules});
    }
  });
  plan_table(plan, exposure, detector, deflection);
}

} // namespace exabragg::scene
