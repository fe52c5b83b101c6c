#include "simtbx/model/experiment/sample.hpp"

#include "simtbx/model/dose.hpp"

namespace exabragg::experiment {

using namespace detail;

namespace {

constexpr double widest_frame_deg = 360;
/// The discrete method has a mean absorption and no fading, which is within about 2 % up to these.
constexpr double most_sampled_opacity = 0.05;
constexpr double most_sampled_fading_A2 = 0.1;

SizedBody drop_of(const CrystalParameters& p) {
  if (p.drop_um) {
    return {BodyShape::ellipsoid, *p.drop_um};
  }
  const SizedBody body = body_of(p);
  return {body.shape, body.size_um + Triple(2 * p.film_um.value_or(0))};
}

std::optional<Material> liquid_of(const CrystalParameters& p) {
  if (!p.drop_um && !p.film_um) {
    return std::nullopt;
  }
  return Material(p.drop_material.value_or(Material::water), p.drop_density_g_per_cm3,
                  "crystal.drop_");
}

/// The factor by which an ellipsoid would have to grow to just hold the body.
double shortfall_of(Vec3 drop_um, const SizedBody& body) {
  const Vec3 ratios{body.size_um.x / drop_um.x, body.size_um.y / drop_um.y,
                    body.size_um.z / drop_um.z};
  const double across = std::max(ratios.x, ratios.y);
  if (body.shape == BodyShape::box) {
    return norm(ratios);
  }
  return body.shape == BodyShape::cylinder ? std::hypot(across, ratios.z)
                                           : std::max(across, ratios.z);
}

Course course_of(const Crystal& crystal, const Beam& beam, const std::optional<Scan>& scan) {
  const CrystalParameters& p = crystal.parameters();
  const ScanParameters turn = scan ? scan->parameters() : ScanParameters{};
  if (std::abs(turn.width_deg) > widest_frame_deg) {
    refuse("scan.width_deg = ", shown(turn.width_deg), " is too wide for a crystal with a ",
           "size_um: give frames of up to ", widest_frame_deg, "°");
  }
  const std::int64_t before = crystal.history.frames_before;
  // Rounding gives all frames of a sweep the same start.
  const double first_deg =
      0x1p-24 *
      std::round(0x1p24 * (turn.start_deg - static_cast<double>(before) * turn.width_deg));
  const Vec3 forward = unit(beam.lines().direction(0));
  const auto [level, up] = divergence_axes(forward);
  const Mat3 axes = unit_rows(p.body_axes.value_or(identity));
  const Vec3 third = unit(cross(axes.x, axes.y));
  return {{axes.x, cross(third, axes.x), third},
          p.offset_um.value_or(Vec3{}),
          turn.travel_um.value_or(Vec3{}),
          unit(turn.axis),
          first_deg,
          turn.width_deg,
          {level, up, forward},
          1e-12 * beam.lines().fluence_per_m2,
          before,
          crystal.history.fluences_so_far};
}

/// The part of μ whose energy stays in the crystal. A Compton electron's is as in RADDOSE-3D
/// (Zeldin, Gerstel and Garman, J. Appl. Cryst. 46, 1225, 2013).
double absorbed_per_mm(const Attenuation& parts, double energy_eV) {
  constexpr double electron_eV = 510998.95;
  return parts.photoelectric_per_mm +
         parts.compton_per_mm * (1 - std::sqrt(electron_eV / (2 * energy_eV + electron_eV)));
}

/// The share of the photons at each of equal steps of 1 / λ, which span the beam's lines.
std::vector<double> spread_spectrum(SampleSetting& setting, const exabragg::Beam& lines) {
  const auto [shortest, longest] = std::ranges::minmax(lines.wavelengths_A);
  setting.k_low = 1 / longest;
  setting.k_high = 1 / shortest;
  const double band = longest / shortest - 1;
  const double steps = band == 0 ? 0 : std::min(std::ceil(band / 0.002), 32.0);
  std::vector<double> shares(static_cast<std::size_t>(steps) + 1);
  double total = 0;
  for (std::size_t i = 0; i < lines.wavelengths_A.size(); ++i) {
    const double place = band == 0 ? 0 : steps * (longest / lines.wavelengths_A[i] - 1) / band;
    const auto below = std::min(static_cast<std::size_t>(place), shares.size() - 1);
    const double above = place - static_cast<double>(below);
    shares[below] += lines.weight(i) * (1 - above);
    shares[std::min(below + 1, shares.size() - 1)] += lines.weight(i) * above;
    total += lines.weight(i);
  }
  for (double& share : shares) {
    share /= total;
  }
  return shares;
}

void add_absorption(SampleSetting& setting, const Crystal& crystal, const exabragg::Beam& lines) {
  const CrystalParameters& p = crystal.parameters();
  const Material& contents = crystal.contents().material();
  const std::optional<Material> liquid = liquid_of(p);
  const std::vector<double> shares = spread_spectrum(setting, lines);
  double eV_per_mm = 0;
  double mean_crystal = 0;
  double mean_drop = 0;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    const double place =
        static_cast<double>(i) / std::max(static_cast<double>(shares.size()) - 1, 1.0);
    const double energy_eV = eV_times_A * std::lerp(setting.k_low, setting.k_high, place);
    const Attenuation parts = contents.attenuation_at(energy_eV);
    const double denser =
        p.density_g_per_cm3 ? *p.density_g_per_cm3 / contents.density_g_per_cm3() : 1;
    const double per_mm = p.attenuation_per_mm.value_or(denser * parts.total_per_mm());
    const double drop_per_mm = liquid ? liquid->attenuation_at(energy_eV).total_per_mm() : 0;
    setting.attenuations_per_um.push_back(
        {static_cast<float>(1e-3 * per_mm), static_cast<float>(1e-3 * drop_per_mm)});
    eV_per_mm += shares[i] * energy_eV *
                 p.absorption_per_mm.value_or(per_mm * absorbed_per_mm(parts, energy_eV) /
                                              parts.total_per_mm());
    mean_crystal += shares[i] * per_mm;
    mean_drop += shares[i] * drop_per_mm;
  }
  setting.mean_per_um = {static_cast<float>(1e-3 * mean_crystal),
                         static_cast<float>(1e-3 * mean_drop)};
  // One eV for each mm of a beam of one photon on each µm², in 1 g/cm³.
  constexpr double MGy = 1.602176634e-19 * 1e-3 / 1e-15 / 1e6;
  setting.MGy_per_fluence =
      MGy * eV_per_mm / p.density_g_per_cm3.value_or(contents.density_g_per_cm3());
}

void require_nearly_ideal(const Sample& sample) {
  const SampleSetting& setting = sample.setting();
  const double opacity =
      setting.mean_per_um.crystal * setting.crystal.longest_um() +
      setting.mean_per_um.drop * (setting.drop.longest_um() - setting.crystal.longest_um());
  const bool fades = (!setting.outruns_damage || setting.course.frames_before != 0) &&
                     setting.fading_A2_per_MGy * sample.dose_bound_MGy() > most_sampled_fading_A2;
  if (opacity > most_sampled_opacity || fades) {
    refuse(
        "crystal.size_um = ", shown(numbers_of(setting.crystal.size_um)), ": this crystal ",
        fades ? "fades" : "absorbs", ", which the discrete method cannot render. Give Gaussian ",
        "spots and no number of samples, or crystal.illuminated_volume_um3 for an ideal crystal");
  }
}

} // namespace

SizedBody body_of(const CrystalParameters& p) {
  return {p.body.value_or(BodyShape::box), p.size_um.value_or(0)};
}

void check_sample(const CrystalParameters& p) {
  if (!p.size_um) {
    refuse_unused("crystal", "without crystal.size_um",
                  {{"body", p.body},
                   {"body_axes", p.body_axes},
                   {"offset_um", p.offset_um},
                   {"drop_um", p.drop_um},
                   {"film_um", p.film_um},
                   {"attenuation_per_mm", p.attenuation_per_mm},
                   {"absorption_per_mm", p.absorption_per_mm},
                   {"density_g_per_cm3", p.density_g_per_cm3},
                   {"fading_A2_per_MGy", p.fading_A2_per_MGy},
                   {"gives_background", p.gives_background}});
  } else {
    the_one_given("crystal",
                  {{"size_um", p.size_um}, {"illuminated_volume_um3", p.illuminated_volume_um3}});
  }
  if (liquid_of(p)) {
    the_one_given("crystal", {{"drop_um", p.drop_um}, {"film_um", p.film_um}});
  } else {
    refuse_unused(
        "crystal", "without crystal.drop_um or crystal.film_um",
        {{"drop_material", p.drop_material}, {"drop_density_g_per_cm3", p.drop_density_g_per_cm3}});
  }
  if (const double factor = p.drop_um ? shortfall_of(*p.drop_um, body_of(p)) : 0; factor > 1) {
    refuse(
        "crystal.size_um = ", shown(numbers_of(body_of(p).size_um)), " is larger than its drop, ",
        "crystal.drop_um = ", shown(numbers_of(drop_of(p).size_um)), ": give a drop of at least ",
        shown(numbers_of(1.001 * factor * drop_of(p).size_um), 4), ", or crystal.film_um");
  }
  if (p.absorption_per_mm && *p.absorption_per_mm > p.attenuation_per_mm.value_or(-1)) {
    refuse("crystal.absorption_per_mm = ", shown(*p.absorption_per_mm), " is a part of the ",
           "attenuation: give a crystal.attenuation_per_mm that is at least as great");
  }
}

std::shared_ptr<const Sample> sample_of(const Crystal& crystal, const Beam& beam,
                                        const std::optional<Scan>& scan) {
  constexpr double unbounded_um = 1e9;
  const CrystalParameters& p = crystal.parameters();
  const BeamParameters& light = beam.parameters();
  SampleSetting setting{body_of(p),
                        drop_of(p),
                        course_of(crystal, beam, scan),
                        light.profile,
                        light.spot_size_um.value_or(unbounded_um),
                        light.aperture_um};
  add_absorption(setting, crystal, beam.lines());
  setting.fading_A2_per_MGy = p.fading_A2_per_MGy.value_or(usual_fading_A2_per_MGy);
  setting.outruns_damage = beam.outruns_damage();
  setting.has_footprint = p.illuminated_fwhm_um && !p.illuminated_fwhm_um->given;
  auto sample = std::make_shared<const Sample>(std::move(setting));
  if (!crystal.history.may_miss) {
    require_in_beam(*sample, 1);
  }
  return sample;
}

void require_in_beam(const Sample& sample, std::int64_t frames) {
  constexpr double golden = 0.6180339887498949;
  for (int i = 0; i < 2000; ++i) {
    const double time = std::fmod(0.5 + golden * i, 1) * static_cast<double>(frames);
    if (sample.lit_volume_um3() > 0 || sample.lit_at(time).volume_um3 > 0) {
      return;
    }
  }
  const SampleSetting& setting = sample.setting();
  refuse("the beam of ", shown(setting.beam_size_um), " µm misses the crystal, whose ",
         "crystal.size_um = ", shown(numbers_of(setting.crystal.size_um)),
         " and crystal.offset_um = ", shown(numbers_of(setting.course.offset_um)),
         ": give a smaller offset, or a larger beam.spot_size_um");
}

void place_in_beam(exabragg::Crystal& resolved, std::shared_ptr<const Sample> sample,
                   Method method) {
  if (method == Method::discrete) {
    require_nearly_ideal(*sample);
  }
  resolved.scale *=
      sample->transmission() * sample->lit_volume_um3() / sample->setting().crystal.volume_um3();
  resolved.sample = std::move(sample);
}

void add_backgrounds(std::vector<Background>& backgrounds, const Crystal& crystal,
                     const Sample& sample, double energy_eV) {
  // Half of the way through the sample is taken to come before the scattering.
  const auto dimming = [&](const Material& material, double transmission) {
    const double half_mm =
        -0.5 * std::log(transmission) / material.attenuation_at(energy_eV).total_per_mm();
    return Dimming{material, half_mm, half_mm};
  };
  const auto add = [&](std::vector<Background> more) {
    for (Background& each : more) {
      each.of_sample = true;
      backgrounds.push_back(std::move(each));
    }
  };
  if (crystal.gives_background()) {
    const Contents& contents = crystal.contents();
    const double added_b_A2 =
        std::max(crystal.parameters().b_factor_A2, 0.0) + rough_fading_A2(sample);
    add(backgrounds_of(contents, sample.lit_volume_um3(), added_b_A2,
                       dimming(contents.material(), sample.transmission()), energy_eV));
  }
  if (const std::optional<Material> liquid = liquid_of(crystal.parameters())) {
    const auto [volume_um3, transmission] = sample.lit_drop();
    add(backgrounds_of(*liquid, volume_um3, dimming(*liquid, transmission), energy_eV));
  }
}

} // namespace exabragg::experiment
