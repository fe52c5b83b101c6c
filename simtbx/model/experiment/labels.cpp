#include "simtbx/model/experiment/labels.hpp"

#include "simtbx/model/dose.hpp"
#include "simtbx/model/experiment/exposure.hpp"

#include <limits>
#include <stdexcept>

namespace exabragg::experiment {
namespace {

constexpr double absent = std::numeric_limits<double>::quiet_NaN();

template <class T> void append(std::vector<double>& values, const T& value) {
  for (const auto number : numbers_of(value)) {
    values.push_back(static_cast<double>(number));
  }
}

template <class T> void append(std::vector<double>& values, const std::optional<T>& value) {
  append(values, value.value_or(from_numbers<T>({&absent, 1})));
}

/// The spacing of the finest spot that the first lattice can put on the detector.
double resolution_of(const Shot& shot, const Resolver& resolver, double at_corner_A) {
  if (shot.lattices.empty()) {
    return absent;
  }
  const Mat3 reciprocal_cell = inverse(shot.lattices[0].bare().cell());
  double longest2 = 1e-30;
  for (const Vec3 index : resolver.outermost_indices()) {
    longest2 = std::max(longest2, norm2(reciprocal_cell * index));
  }
  return std::max({1 / std::sqrt(longest2), shot.sampling.d_min_A.value_or(0), at_corner_A});
}

} // namespace

/// The panel is the one whose plane the beam meets nearest to its pixels.
Labels::View Labels::view_of(const Detector& detector, Vec3 direction, Vec3 shift_mm) {
  View view{direction, shift_mm, -1, {absent, absent}};
  double cosine = 1;
  for (const Vec3 corner : detector.corners_mm()) {
    cosine = std::min(cosine, dot(unit(corner + shift_mm), direction));
  }
  view.widest = std::sqrt(2 - 2 * cosine);
  double least_miss = std::numeric_limits<double>::infinity();
  const std::vector<Panel>& panels = detector.resolved().panels();
  for (std::size_t i = 0; i < panels.size(); ++i) {
    const Panel& panel = panels[i];
    const Vec3 normal = panel.normal();
    const Vec3 origin = panel.origin_mm + shift_mm;
    const double facing = dot(normal, direction);
    const Vec3 place = (dot(origin, normal) / facing * direction - origin) *
                       inverse(Mat3{panel.pixel_size_mm[0] * panel.fast_axis,
                                    panel.pixel_size_mm[1] * panel.slow_axis, normal});
    const auto outside = [](double pixel, std::int64_t size) {
      return std::max({-pixel, pixel - static_cast<double>(size), 0.0});
    };
    const double miss =
        std::hypot(outside(place.x, panel.size[0]), outside(place.y, panel.size[1]));
    if (facing > 1e-9 && miss < least_miss) {
      least_miss = miss;
      view.panel = static_cast<int>(i);
      view.centre_px = {place.x, place.y};
    }
  }
  return view;
}

std::vector<double>& Labels::next(std::string_view name, std::initializer_list<std::size_t> shape,
                                  bool is_whole) {
  if (place_ == labels_.size()) {
    labels_.push_back({name, shape, is_whole, {}});
  }
  return labels_[place_++].values;
}

void Labels::add(const Shot& shot, const Variation& variation, const Resolver& resolver) {
  const exabragg::Beam& lines = shot.beam.lines();
  const std::size_t channels = lines.wavelengths_A.size();
  if (!labels_.empty() && (*this)["weights"].shape[0] != channels) {
    detail::refuse("shots.spectrum: a batch needs spectra that have one number of channels");
  }
  const bool is_sampled = shot.sampling.method.given == Method::discrete;
  const auto put_whole = [&](std::string_view name, auto value) {
    append(next(name, {}, true), value);
  };
  const double energy_eV = shot.beam.mean_energy_eV();
  const Vec3 direction = unit(shot.beam.parameters().direction);
  const Vec3 shift_mm = shot.detector_shift_mm;
  place_ = 0;
  put_whole("number", shot.number.value_or(0));
  put_whole("structure", shot.structure);
  put_whole("lattices", shot.lattices.size());
  append(next("energy_eV", {}), energy_eV);
  append(next("wavelength_A", {}), eV_times_A / energy_eV);
  append(next("wavelengths_A", {channels}), lines.wavelengths_A);
  double total = 0;
  for (std::size_t i = 0; i < channels; ++i) {
    total += lines.weight(i);
  }
  std::vector<double>& weights = next("weights", {channels});
  for (std::size_t i = 0; i < channels; ++i) {
    weights.push_back(lines.weight(i) / total);
  }
  append(next("beam_direction", {3}), direction);
  append(next("fluence_per_m2", {}), lines.fluence_per_m2);
  const std::span given(shot.backgrounds.begin(),
                        std::ranges::find_if(shot.backgrounds, &Background::of_sample));
  std::vector<double>& molecules = next("background_molecules", {given.size()});
  for (const Background& background : given) {
    molecules.push_back(background.amount());
  }
  append(next("distance_mm", {}), variation.distance_mm(shift_mm));
  append(next("detector_shift_mm", {3}), shift_mm);
  put_whole("oversample", is_sampled ? shot.sampling.oversample.given.value_or(1) : 0);
  add_lattices(shot, variation);
  if (shot.scan) {
    append(next("scan_start_deg", {}), shot.scan->resolved().start_deg);
    put_whole("scan_steps", is_sampled ? shot.scan->resolved().step_count() : 0);
  }
  if (const std::optional<TrueExposure> exposure = true_exposure(shot)) {
    append(next("exposure_s", {}), exposure->duration_s());
    append(next("shutter_delays_s", {2}), exposure->delays_s);
    append(next("beam_flicker", {flicker_slices}), exposure->flicker);
  }
  const View view = view_ && view_->direction == direction && view_->shift_mm == shift_mm
                        ? *view_
                        : view_of(resolver.detector(), direction, shift_mm);
  view_ = view;
  append(next("resolution_A", {}),
         resolution_of(shot, resolver, eV_times_A / energy_eV / view.widest));
  put_whole("beam_centre_panel", view.panel);
  append(next("beam_centre_px", {2}), view.centre_px);
  append(next("divergence_mrad", {2}), shot.beam.parameters().divergence_mrad.value_or(0));
  const BeamstopParameters stop =
      shot.beamstop ? shot.beamstop->parameters() : BeamstopParameters{.radius_mm = absent};
  append(next("beamstop_radius_mm", {}), stop.radius_mm);
  append(next("beamstop_position_mm", {3}), stop.position_mm);
  if (variation.sets("spot_size_um")) {
    append(next("spot_size_um", {2}), shot.beam.parameters().spot_size_um);
  }
  if (shot.noise) {
    add_noise(*shot.noise, variation);
  }
}

void Labels::add_noise(const Noise& noise, const Variation& variation) {
  Declaration<NoiseParameters>::each(
      noise.in_full(), [&]<class T>(std::string_view name, const T& member, const Rule& rule = {}) {
        if constexpr (std::convertible_to<T, std::optional<double>>) {
          if (rule.varies != Varies::never && variation.sets(name)) {
            constexpr bool is_whole =
                std::same_as<T, std::int64_t> || std::same_as<T, std::optional<std::int64_t>>;
            next(name, {}, is_whole)
                .push_back(std::optional<double>(member).value_or(is_whole ? 0 : absent));
          }
        }
      });
}

void Labels::add_lattices(const Shot& shot, const Variation& variation) {
  const std::size_t most = variation.most_lattices();
  const auto put = [&](std::string_view name, std::initializer_list<std::size_t> shape,
                       const auto& value_of) {
    std::vector<double>& values = next(name, shape);
    std::size_t size = 1;
    for (const std::size_t length : shape) {
      size *= length;
    }
    const std::size_t end = values.size() + size;
    for (const Crystal& crystal : shot.lattices) {
      append(values, value_of(crystal));
    }
    values.resize(end, absent);
  };
  const Method method = shot.sampling.method.given.value_or(Method::continuous);
  using Each = const Crystal&;
  put("cell_vectors_A", {most, 3, 3}, [](Each each) { return each.bare().cell(); });
  put("unit_cell", {most, 6}, [](Each each) { return unit_cell_of(each.bare().cell()); });
  put("orientation", {most, 3, 3}, [](Each each) { return orientation_of(each.bare().cell()); });
  put("cells", {most, 3}, [](Each each) { return each.parameters().cells; });
  put("domain_size_A", {most, 3}, [](Each each) { return each.parameters().domain_size_A; });
  put("mosaic_spread_deg", {most, 3},
      [](Each each) { return each.parameters().mosaic_spread_deg; });
  put("mosaic_domains", {most}, [&](Each each) {
    return method == Method::discrete || !each.spread() ? each.domain_count() : 0;
  });
  put("scale", {most}, [](Each each) { return each.bare().scale; });
  put("b_factor_A2", {most}, [](Each each) { return each.bare().b_factor_A2; });
  put("illuminated_fwhm_um", {most, 3}, [&](Each each) { return each.fwhm_um(shot.beam, method); });
  put("dose_MGy", {most}, [&](Each each) {
    const Crystal::History& history = each.history;
    return history.sample
               ? mean_dose_MGy(*history.sample, static_cast<double>(history.frames_before + 1))
               : variation.given_dose_MGy() * static_cast<double>(shot.number.value_or(0) + 1);
  });
  if (variation.has_samples()) {
    put("size_um", {most, 3}, [](Each each) { return each.parameters().size_um; });
    put("body_axes", {most, 3, 3}, [](Each each) { return each.parameters().body_axes; });
    put("offset_um", {most, 3},
        [](Each each) { return each.parameters().offset_um.value_or(Vec3{}); });
  }
  if (variation.has_samples() || variation.sets("illuminated_volume_um3")) {
    put("illuminated_volume_um3", {most}, [](Each each) {
      return each.history.sample ? each.history.sample->lit_volume_um3()
                                 : each.parameters().illuminated_volume_um3;
    });
  }
}

const Label& Labels::operator[](std::string_view name) const {
  const auto found = std::ranges::find(labels_, name, &Label::name);
  if (found == labels_.end()) {
    throw std::out_of_range(detail::worded("there is no label ", name));
  }
  return *found;
}

} // namespace exabragg::experiment
