#include "simtbx/model/method.hpp"
#include "simtbx/model/quadrature.hpp"
#include "simtbx/model/sampling.hpp"
#include "simtbx/scene/plan.hpp"

#include <algorithm>

namespace exabragg::scene {
namespace {

constexpr double radians_per_degree = pi / 180;

/// The factor that takes `length` to the nearest of four rungs to an octave.
double rounding_of(double length) {
  return length > 0 ? std::exp2(std::round(4 * std::log2(length)) / 4) / length : 1;
}

/// A bound on the deviation in any direction of a sum of the rows, by Gershgorin's theorem.
float widest_of(const Mat3& rows) {
  const Mat3 products = rows * transpose(rows);
  const auto sum = [](Vec3 row) { return dot(absolute(row), Vec3{1, 1, 1}); };
  return static_cast<float>(
      std::sqrt(std::max({sum(products.x), sum(products.y), sum(products.z)})));
}

/// A uniform axis with a normal angle is a mixture of normal rotations whose spread is uniform from
/// 0 to 1. The nodes crowd towards 0, down to the spread `finest` that the domains' size hides.
void mix_uniform_axis(Blur& blur, double finest) {
  const double span = std::asinh(1 / finest);
  blur.part_count = std::min(static_cast<int>(std::ceil(1.3 + 1.9 * span)), Blur::most_parts);
  double total = 0;
  for (int i = 0; i < blur.part_count; ++i) {
    const auto [place, weight] = detail::gauss_legendre(i, blur.part_count);
    blur.parts[i] = {finest * std::sinh(span * place), weight * std::cosh(span * place)};
    total += blur.parts[i].weight;
  }
  for (Blur::Part& part : std::span(blur.parts).first(blur.part_count)) {
    part.weight /= total;
  }
}

void add_edges(Plan& plan, const Exposure& exposure, const Beam& beam) {
  plan.edges.resize(plan.channels.size());
  for (auto c = static_cast<std::size_t>(plan.pencils[exposure.pencils.first].channels.first);
       c < plan.channels.size(); ++c) {
    const Channel& channel = plan.channels[c];
    plan.edges[c] = {channel.k, channel.k};
    if (!beam.channels_eV.empty()) {
      const auto [low, high] = beam.channels_eV[channel.source];
      plan.edges[c] = {low / eV_times_A, high / eV_times_A};
    }
  }
}

void measure_band(const Plan& plan, Band& band) {
  for (int c = band.channels.first; c < band.channels.end(); ++c) {
    band.widest = std::max(band.widest, static_cast<float>(plan.edges[c].high - plan.edges[c].low));
    if (c > band.channels.first) {
      const double gap = plan.channels[c].k - plan.channels[c - 1].k;
      band.pitch = std::max(band.pitch, static_cast<float>(gap));
    }
  }
}

/// Backgrounds are smooth, so they are still sampled: at the depth where the mean photon is
/// absorbed, and at points that are at most 5 mrad apart, or as close as a sharp ring needs.
void sample_background(Exposure& exposure, const Shot& shot, const Detector& detector) {
  const double spacing = std::min(5e-3, background_step(shot));
  constexpr double usual_cos_incidence = 0.9;
  const double side = std::sqrt(detector.largest_solid_angle());
  exposure.oversample = static_cast<int>(std::clamp(std::ceil(side / spacing), 1.0, 32.0));
  if (exposure.layer_mm > 0) {
    exposure.layer_mm *= 2 * physics::mean_depth(exposure.layer_opacity / usual_cos_incidence);
  }
}

} // namespace

void plan_blur(Plan& plan, const Crystal& crystal, double q_max) {
  Blur blur{};
  const double deviation = std::sqrt(gauss_width2) / 2; // The deviation of L² in ρ.
  blur.domain = diagonal(Vec3{deviation, deviation, deviation}) *
                transpose(inverse(crystal.spot_metric() * crystal.cell()));
  blur.volume = std::pow(2 * pi, 1.5) * std::abs(determinant(blur.domain));
  const Vec3 widths{norm(blur.domain.x), norm(blur.domain.y), norm(blur.domain.z)};
  blur.domain_rounding = {rounding_of(widths.x), rounding_of(widths.y), rounding_of(widths.z)};
  const Mat3 rounded = diagonal(blur.domain_rounding) * blur.domain;
  blur.widest_domain = widest_of(rounded);
  blur.source_mm = (1e-3 / fwhm_per_sigma) * crystal.illuminated_fwhm_um;
  blur.widest_source_mm = widest_of(diagonal(blur.source_mm));

  const Mosaic mosaic = crystal.mosaic.value_or(Mosaic{});
  const Vec3 spread = radians_per_degree * mosaic.spread_deg;
  const double widest = std::max({spread.x, spread.y, spread.z});
  blur.mosaic = diagonal(spread) * unit_rows(mosaic.axes);
  blur.mosaic_rounding = rounding_of(widest);
  blur.widest_mosaic = static_cast<float>(widest * blur.mosaic_rounding);
  blur.rotations = static_cast<int>(crystal.mosaic_rotations.size());
  blur.part_count = 1;
  blur.parts[0] = {1, 1};
  if (mosaic.law == MosaicLaw::uniform_axis && widest > 0) {
    const double narrowest = std::min({norm(rounded.x), norm(rounded.y), norm(rounded.z)});
    mix_uniform_axis(blur, narrowest / (blur.widest_mosaic * q_max * rounding_of(q_max)));
  }
  plan.blurs.push_back(blur);
}

void plan_continuum(Plan& plan, Exposure& exposure, const Shot& shot, const Detector& detector) {
  Continuum& continuum = exposure.continuum;
  continuum.axis = unit(shot.scan.axis);
  continuum.stride = radians_per_degree * shot.scan.width_deg /
                     static_cast<double>(detail::continuous_steps(shot.scan));
  continuum.first_angle = radians_per_degree * shot.scan.start_deg + continuum.stride / 2;
  continuum.step = std::abs(continuum.stride);
  const std::array<Vec3, 2> across = divergence_axes(shot.beam.direction(0));
  for (std::size_t i = 0; i < across.size(); ++i) {
    const double deviation = 1e-3 * shot.beam.divergence_mrad[i] / fwhm_per_sigma;
    continuum.divergence[i] = deviation * across[i];
    continuum.widest_divergence =
        std::max(continuum.widest_divergence, static_cast<float>(deviation));
  }
  if (exposure.layer_mm > 0) {
    continuum.thickness_mm = exposure.layer_mm;
    continuum.attenuation_per_mm = exposure.layer_opacity / exposure.layer_mm;
  }
  if (continuum.step > 0) {
    exposure.timing = {shot.flicker.has_value(), shot.noise ? shot.noise->dead_time : DeadTime{},
                       shot.flicker.value_or(Flicker{})};
  }
  sample_background(exposure, shot, detector);

  add_edges(plan, exposure, shot.beam);
  for (Bundle& bundle : part_of(plan.bundles, exposure.bundles)) {
    float widest = 0;
    for (Band& band : part_of(plan.bands, bundle.bands)) {
      measure_band(plan, band);
      widest = std::max(widest, band.widest);
    }
    bundle.k_low = std::max(bundle.k_low - widest, bundle.k_low / 4);
    bundle.k_high += widest;
  }
  plan.line_nodes.assign(physics::line_nodes().begin(), physics::line_nodes().end());
}

} // namespace exabragg::scene
