#include "simtbx/model/experiment/inelastic.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/experiment/background.hpp"
#include "simtbx/model/experiment/free_atoms.hpp"

namespace exabragg::experiment {
namespace {

/// How lines are absorbed along five rays: a typical one, and the extremes of length and slant.
class Rays {
public:
  using Values = std::array<double, 5>;

  Rays(const Detector& detector, Vec3 shift_mm)
      : thickness_mm_(detector.parameters().thickness_mm) {
    const double near_mm = std::max(detector.nearest_mm() - norm(shift_mm), 0.0);
    const double far_mm = detector.farthest_mm() + norm(shift_mm);
    const double secant = far_mm / std::max(detector.nearest_mm(), far_mm / 4);
    paths_mm_ = {(near_mm + far_mm) / 2, near_mm, near_mm, far_mm, far_mm};
    secants_ = {(1 + secant) / 2, 1, secant, 1, secant};
  }

  [[nodiscard]] Values counted(const Fluorescence& line) const {
    const double opacity = thickness_mm_ / line.attenuation_length_mm.value_or(1);
    Values values{};
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = line.electrons2 * std::exp(-line.air_attenuation_per_mm * paths_mm_[i]) *
                  (opacity > 0 ? -std::expm1(-opacity * secants_[i]) : 1);
    }
    return values;
  }

private:
  double thickness_mm_;
  Values paths_mm_{}, secants_{};
};

Rays::Values operator+(Rays::Values sum, const Rays::Values& added) {
  std::ranges::transform(sum, added, sum.begin(), std::plus{});
  return sum;
}

Fluorescence line_at(double energy_eV, double electrons2, const Detector& detector) {
  return {electrons2, detector.attenuation_length_at(energy_eV),
          detector.air_attenuation_at(energy_eV)};
}

/// -d ln(signal) / d ln E, along the typical ray. The limits hold it where it meets an edge.
double slope_at(double energy_eV, const Detector& detector, const Rays& rays) {
  const double step = energy_eV < 1e4 ? 1e-4 : -1e-4;
  const double ratio = rays.counted(line_at(energy_eV * std::exp(step), 1, detector))[0] /
                       rays.counted(line_at(energy_eV, 1, detector))[0];
  const double slope = std::isnormal(ratio) ? std::clamp(-std::log(ratio) / step, -30.0, 4.0) : 0;
  return detector.parameters().integrating ? slope - 1 : slope;
}

std::optional<Background> compton_of(std::span<const Background> backgrounds) {
  Atoms atoms;
  double molecules = 0;
  for (const Background& each : backgrounds) {
    if (each.formula && each.compton) {
      add_to(atoms, atoms_of("formula", each.formula), each.effective_molecules());
      molecules += each.effective_molecules();
    }
  }
  if (atoms.empty()) {
    return std::nullopt;
  }
  Background curve{atomic_knots(), scattering_functions(atoms), molecules};
  for (double& amplitude : curve.amplitudes) {
    amplitude = std::sqrt(amplitude / molecules);
  }
  return curve;
}

/// The mean cross-section of each line over a beam's photons.
class Excitation {
public:
  explicit Excitation(const exabragg::Beam& beam) : beam_(beam) {}

  double cm2_per_g(const Line& line) {
    const auto [known, is_new] = by_shell_.try_emplace(line.shell.data(), 0);
    if (is_new) {
      double total = 0;
      for (std::size_t i = 0; i < beam_.wavelengths_A.size(); ++i) {
        known->second += beam_.weight(i) * line.cm2_per_g(eV_times_A / beam_.wavelengths_A[i]);
        total += beam_.weight(i);
      }
      known->second /= total * line.share;
    }
    return known->second * line.share;
  }

private:
  const exabragg::Beam& beam_; // NOLINT(*-ref-data-members): it lives for one call.
  std::map<const Piece*, double> by_shell_;
};

/// The share of a line that leaves the sample. The ways out are spread evenly up to twice their
/// mean, as in a slab, and the background's transmission already has the beam's loss along them.
double escaping(const Background& background, double line_eV, double beam_eV) {
  const Material column(atoms_of("way_out", background.way_out));
  const auto depth = [&](double energy_eV) {
    constexpr double mm_per_A = 1e-7;
    const auto [low, high] = energies_with_data_eV;
    return mm_per_A * column.attenuation_at(std::clamp(energy_eV, low, high)).total_per_mm();
  };
  const double excess = std::max(2 * (depth(line_eV) - depth(beam_eV)), -700.0);
  return std::min(background.transmission * (excess == 0 ? 1 : -std::expm1(-excess) / excess), 1.0);
}

/// The electrons² of each line that the detector takes, by its energy.
std::map<double, double> emission_of(std::span<const Background> backgrounds, const Beam& beam,
                                     const DetectorParameters& detector) {
  const double beam_eV = beam.mean_energy_eV();
  const double least_eV = detector.integrating ? 0 : detector.threshold_eV.value_or(beam_eV / 2);
  constexpr double cm2_per_electron2 = 4 * pi * electron_radius_squared_m2 * 1e4;
  Excitation excitation(beam.lines());
  std::map<double, double> emission;
  for (const Background& each : backgrounds) {
    for (const auto& [z, count] : each.fluorescence ? atoms_of("formula", each.formula) : Atoms{}) {
      const double grams = each.molecules * count * element(z).g_per_mol / avogadro;
      for (const Line& line : element(z).lines) {
        const double cm2 = line.energy_eV > least_eV ? grams * excitation.cm2_per_g(line) : 0;
        if (cm2 > 0) {
          emission[line.energy_eV] += cm2 / cm2_per_electron2 *
                                      escaping(each, line.energy_eV, beam_eV) *
                                      (detector.integrating ? line.energy_eV / beam_eV : 1);
        }
      }
    }
  }
  return emission;
}

/// One line that gives the typical ray what the two give.
Fluorescence joined(const Fluorescence& one, const Fluorescence& other, const Rays& rays) {
  const double sum = rays.counted(one)[0] + rays.counted(other)[0];
  const double share = rays.counted(other)[0] / sum;
  Fluorescence both{1, std::nullopt,
                    std::lerp(one.air_attenuation_per_mm, other.air_attenuation_per_mm, share)};
  if (one.attenuation_length_mm && other.attenuation_length_mm) {
    both.attenuation_length_mm =
        *one.attenuation_length_mm *
        std::pow(*other.attenuation_length_mm / *one.attenuation_length_mm, share);
  }
  both.electrons2 = sum / rays.counted(both)[0];
  return both;
}

/// Each line costs every pixel two exponentials, so neighbours that are absorbed alike are joined.
std::vector<Fluorescence> fewest(const std::vector<Fluorescence>& lines, const Rays& rays) {
  constexpr double tolerance = 2e-3; // Of all the lines together.
  Rays::Values all{};
  for (const Fluorescence& line : lines) {
    all = all + rays.counted(line);
  }
  const auto agree = [&](const Rays::Values& found, const Rays::Values& wanted) {
    bool is_close = true;
    for (std::size_t i = 0; i < all.size(); ++i) {
      is_close = is_close && std::abs(found[i] - wanted[i]) <= tolerance * all[i];
    }
    return is_close;
  };
  std::vector<Fluorescence> kept;
  Rays::Values members{}; // What the last of them stands for.
  for (const Fluorescence& line : lines) {
    const Rays::Values own = rays.counted(line);
    if (!kept.empty()) {
      if (const Fluorescence both = joined(kept.back(), line, rays);
          agree(rays.counted(both), members + own)) {
        kept.back() = both;
        members = members + own;
        continue;
      }
    }
    kept.push_back(line);
    members = own;
  }
  return kept;
}

/// A crystal's solvent and its drop then cost one curve.
void join_alike(std::vector<Background>& backgrounds) {
  for (auto one = backgrounds.begin(); one != backgrounds.end(); ++one) {
    for (auto other = one + 1; other != backgrounds.end();) {
      if (one->formula && one->formula == other->formula && one->amplitudes == other->amplitudes &&
          one->stol_per_A == other->stol_per_A) {
        one->molecules = one->effective_molecules() + other->effective_molecules();
        one->transmission = 1;
        other = backgrounds.erase(other);
      } else {
        ++other;
      }
    }
  }
}

} // namespace

void add_inelastic(exabragg::Shot& shot, const Beam& beam, const Detector& detector) {
  if (std::ranges::none_of(shot.backgrounds, [](const auto& each) { return !!each.formula; })) {
    return;
  }
  detail::require_count("background", shot.backgrounds.size(), 0, limits::backgrounds);
  const Rays rays(detector, shot.detector_shift_mm);
  shot.inelastic.compton = compton_of(shot.backgrounds);
  shot.inelastic.compton_slope = slope_at(beam.mean_energy_eV(), detector, rays);
  for (EnergyBand& band : shot.bands) {
    band.compton_slope = band.is_background ? slope_at(band.energy_eV, detector, rays) : 0;
  }
  std::vector<Fluorescence> lines;
  for (const auto& [energy_eV, electrons2] :
       emission_of(shot.backgrounds, beam, detector.parameters())) {
    lines.push_back(line_at(energy_eV, electrons2, detector));
  }
  shot.inelastic.lines = fewest(lines, rays);
  join_alike(shot.backgrounds);
}

} // namespace exabragg::experiment
