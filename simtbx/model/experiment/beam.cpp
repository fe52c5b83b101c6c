#include "simtbx/model/experiment/beam.hpp"

#include "simtbx/model/experiment/forms.hpp"
#include "simtbx/model/experiment/random.hpp"

namespace exabragg::experiment {

using namespace detail;

namespace {

constexpr std::int64_t fewest_picked_steps = 5;

/// Leaves a spectrum or wavelengths in the parameters, and puts their lines into `lines`.
void take_lines(BeamParameters& p, exabragg::Beam& lines) {
  const std::string_view given = the_one_given("beam", {{"wavelengths_A", p.wavelengths_A},
                                                        {"wavelength_A", p.wavelength_A},
                                                        {"energy_eV", p.energy_eV},
                                                        {"spectrum", p.spectrum}});
  if (p.weights && !p.wavelengths_A) {
    refuse("beam.weights has no use with ", given, ": it belongs to wavelengths_A");
  }
  if (p.energy_eV) {
    p.wavelength_A = eV_times_A / checked_energy("beam.energy_eV", *p.energy_eV);
  }
  if (p.wavelength_A) {
    p.wavelengths_A = std::vector{*p.wavelength_A};
  }
  p.energy_eV = p.wavelength_A = std::nullopt;
  if (p.spectrum) {
    lines.wavelengths_A = p.spectrum->parameters().energies_eV;
    for (double& each : lines.wavelengths_A) {
      each = eV_times_A / each;
    }
    lines.weights = p.spectrum->parameters().weights;
  } else if (p.wavelengths_A) {
    lines.wavelengths_A = *p.wavelengths_A;
    lines.weights = p.weights.value_or(std::vector<double>{});
  }
}

template <class T>
void require_one_a_line(std::string_view key, const std::optional<std::vector<T>>& given,
                        const exabragg::Beam& lines) {
  if (given && given->size() != lines.wavelengths_A.size()) {
    refuse(key, " has ", given->size(), " entries: give one for each of the ",
           lines.wavelengths_A.size(), " wavelengths_A");
  }
}

/// Directions of equal weight: a Gaussian's quantiles, stretched to have its variance.
std::vector<Vec3> fan_of(Vec3 direction, Pair<double> divergence_mrad, std::int64_t steps) {
  const auto count = static_cast<double>(steps);
  std::vector<double> quantiles;
  double variance = 0;
  for (std::int64_t i = 0; i < steps; ++i) {
    quantiles.push_back(normal_quantile((static_cast<double>(i) + 0.5) / count));
    variance += quantiles.back() * quantiles.back() / count;
  }
  const auto slopes_over = [&](double width_mrad) {
    std::vector<double> slopes = width_mrad > 0 ? quantiles : std::vector{0.0};
    for (double& each : slopes) {
      each = std::tan(each * 1e-3 * width_mrad / (fwhm_per_sigma * std::sqrt(variance)));
    }
    return slopes;
  };
  const auto [level, up] = divergence_axes(direction);
  const std::vector<double> across = slopes_over(divergence_mrad[0]);
  std::vector<Vec3> fan;
  for (const double rise : slopes_over(divergence_mrad[1])) {
    for (const double slope : across) {
      fan.push_back(unit(direction) + slope * level + rise * up);
    }
  }
  return fan;
}

} // namespace

Beam::Beam(BeamParameters parameters)
    : counts_photons(parameters.photons), picked_axis(!parameters.polarization_axis),
      parameters_(std::move(parameters)) {
  BeamParameters& p = parameters_;
  require_ranges(p);
  take_lines(p, lines_);
  require_one_a_line("beam.weights", p.weights, lines_);
  require_one_a_line("beam.directions", p.directions, lines_);
  the_one_given("beam", {{"fluence_per_m2", p.fluence_per_m2}, {"photons", p.photons}});
  p.fluence_per_m2 = lines_.fluence_per_m2 =
      p.photons ? *p.photons / area_m2("beam.photons") : p.fluence_per_m2.value_or(0);
  p.photons.reset();
  if (p.profile.kind() != BeamProfile::Kind::uniform && !p.spot_size_um) {
    refuse("beam.profile needs the beam's width: give beam.spot_size_um");
  }
  if (p.profile.kind() != BeamProfile::Kind::gaussian) {
    refuse_unused("beam", R"(without profile = "gaussian")", {{"aperture_um", p.aperture_um}});
  }
  require_direction("beam.direction", p.direction);
  if (p.divergence_mrad) {
    the_one_given("beam", {{"directions", p.directions}, {"divergence_mrad", p.divergence_mrad}});
  } else {
    refuse_unused("beam", "without divergence_mrad", {{"divergence_steps", p.divergence_steps}});
  }
  if (!given_steps()) {
    p.divergence_steps.reset();
  }
  lines_.directions = p.directions.value_or(std::vector{p.direction});
  const Vec3 forward = lines_.directions.empty() ? p.direction : lines_.directions.front();
  const bool is_along_x = std::abs(forward.x) > 0.9 * norm(forward);
  p.polarization_axis = lines_.polarization_axis =
      p.polarization_axis.value_or(is_along_x ? identity.z : identity.x);
  lines_.kahn_factor = p.kahn_factor;
  validate(lines_);
  if (given_steps()) {
    require_room_for_fan();
  }
}

Beam Beam::with(BeamParameters changed) const {
  const bool follows = picked_axis && changed.polarization_axis == parameters_.polarization_axis;
  if (follows) {
    changed.polarization_axis.reset();
  }
  Beam beam(std::move(changed));
  beam.counts_photons |= counts_photons;
  return beam;
}

exabragg::Beam Beam::resolved(Method method) const {
  const BeamParameters& p = parameters_;
  exabragg::Beam beam = lines_;
  if (method == Method::continuous) {
    refuse_count("beam.divergence_steps", given_steps());
    if (p.spectrum) {
      beam.channels_eV = p.spectrum->bounds_eV();
    }
    beam.divergence_mrad = p.divergence_mrad.value_or(0);
    validate(beam);
  } else if (p.divergence_mrad) {
    require_room_for_fan();
    // Every direction has the whole spectrum, which lets the kernel treat them as a product.
    beam.wavelengths_A.clear();
    beam.weights.clear();
    beam.directions.clear();
    for (const Vec3 direction : fan_of(p.direction, *p.divergence_mrad, fan_steps())) {
      std::ranges::copy(lines_.wavelengths_A, std::back_inserter(beam.wavelengths_A));
      std::ranges::copy(lines_.weights, std::back_inserter(beam.weights));
      beam.directions.resize(beam.wavelengths_A.size(), direction);
    }
  }
  return beam;
}

void Beam::require_room_for_fan() const {
  const double directions = fan_size(fan_steps());
  const std::size_t channels = lines_.wavelengths_A.size();
  if (directions * static_cast<double>(channels) > limits::sources) {
    refuse("beam.divergence_steps: ", directions, " directions times ", channels,
           " wavelengths is over ", limits::sources, " sources; use fewer of either");
  }
}

double Beam::mean_energy_eV() const {
  std::vector<double> energies = lines_.wavelengths_A;
  for (double& each : energies) {
    each = eV_times_A / each;
  }
  return mean_of(energies, lines_.weights);
}

double Beam::area_m2(std::string_view user) const {
  if (!parameters_.spot_size_um) {
    refuse(user, " needs the beam's area: give beam.spot_size_um");
  }
  const Pair<double> size = *parameters_.spot_size_um;
  return size[0] * size[1] * 1e-12;
}

bool Beam::outruns_damage() const {
  return parameters_.pulsed.value_or(parameters_.spectrum && parameters_.spectrum->is_pulse);
}

bool Beam::is_integrable() const {
  return std::ranges::max(parameters_.divergence_mrad.value_or(0)) <=
         limits::continuous_divergence_mrad.high;
}

std::optional<std::int64_t> Beam::given_steps() const {
  return parameters_.divergence_steps.value_or(automatic).given;
}

std::int64_t Beam::fan_steps() const { return given_steps().value_or(fewest_picked_steps); }

double Beam::fan_size(std::int64_t steps) const {
  double size = 1;
  for (const double width : parameters_.divergence_mrad.value_or(0)) {
    size *= width > 0 ? static_cast<double>(steps) : 1;
  }
  return size;
}

} // namespace exabragg::experiment
