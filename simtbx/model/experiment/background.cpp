#include "simtbx/model/experiment/background.hpp"

#include "simtbx/model/experiment/elastic.hpp"
#include "simtbx/model/experiment/forms.hpp"
#include "simtbx/model/experiment/free_atoms.hpp"

#include <deque>
#include <mutex>

namespace exabragg::experiment {
namespace {

constexpr double A_per_mm = 1e7;
constexpr double A3_per_um3 = 1e12;
constexpr double m3_per_um3 = 1e-18;

/// A curve takes longer to make than a GPU takes for a frame, so the last few are kept.
Background known_cubic_metre_of(const Material& material) {
  constexpr std::size_t most = 16;
  struct Known {
    std::mutex mutex;
    std::deque<std::pair<Material, Background>> curves;
  };
  static auto* const known = new Known;
  const std::scoped_lock lock(known->mutex);
  for (const auto& [own, curve] : known->curves) {
    if (own == material) {
      return curve;
    }
  }
  if (known->curves.size() == most) {
    known->curves.pop_front();
  }
  return known->curves.emplace_back(material, cubic_metre_of(material, usual_ring_width_per_A))
      .second;
}

std::optional<std::string> column_of(const Material& material, double length_mm) {
  const std::string formula = formula_of(material.atoms_per_A3(), length_mm * A_per_mm);
  return formula.empty() ? std::nullopt : std::optional(formula);
}

std::vector<Background> dimmed(std::vector<Background> backgrounds, const Dimming& dimming,
                               double energy_eV) {
  const double path_mm = dimming.in_mm + dimming.out_mm;
  if (path_mm > 0) {
    const double per_mm = dimming.material.attenuation_at(energy_eV).total_per_mm();
    const std::optional<std::string> way_out = column_of(dimming.material, dimming.out_mm);
    for (Background& background : backgrounds) {
      background.transmission = std::exp(-per_mm * path_mm);
      background.way_out = way_out;
    }
  }
  return backgrounds;
}

Background volume_of(const Material& material, double volume_um3) {
  Background background = known_cubic_metre_of(material);
  background.molecules *= volume_um3 * m3_per_um3;
  return background;
}

/// What the motion of independent atoms takes from the Bragg spots: Σ f² (1 - exp(-2 B stol²)).
Background disorder_of(const Atoms& per_A3, double b_factor_A2, double volume_um3) {
  const double count = count_of(per_A3);
  Background background{.stol_per_A = atomic_knots(),
                        .amplitudes = squared_form_factors(per_A3),
                        .molecules = count * volume_um3 * A3_per_um3};
  background.formula = formula_of(per_A3, 1 / count);
  for (std::size_t knot = 0; knot < background.amplitudes.size(); ++knot) {
    const double stol = background.stol_per_A[knot];
    double& amplitude = background.amplitudes[knot];
    amplitude = std::sqrt(amplitude / count * -std::expm1(-2 * b_factor_A2 * stol * stol));
  }
  return background;
}

} // namespace

Atoms atoms_of(std::string_view key, const std::optional<std::string>& formula) {
  if (!formula) {
    return {};
  }
  const std::optional<Atoms> atoms = atoms_in(*formula);
  if (!atoms) {
    detail::refuse("background.", key, " = '", formula->substr(0, 200),
                   "': give a formula, such as 'C3H8O3'");
  }
  return *atoms;
}

void check(const Background& background) {
  validate(background);
  atoms_of("formula", background.formula);
  atoms_of("way_out", background.way_out);
  if (!background.formula) {
    refuse_unused("background", "without formula", {{"way_out", background.way_out}});
  }
}

Background slab(const SlabParameters& parameters, const Beam& beam) {
  require_ranges(parameters);
  const Material material(parameters.material, parameters.density_g_per_cm3);
  if (!material.named_parts().contains(Material::ice)) {
    refuse_unused("background", "for " + parameters.material,
                  {{"ring_width_per_A", parameters.ring_width_per_A}});
  }
  const double volume_m3 = parameters.thickness_mm / 1e3 * beam.area_m2("background.thickness_mm");
  Background background =
      cubic_metre_of(material, parameters.ring_width_per_A.value_or(usual_ring_width_per_A));
  background.molecules *= volume_m3;
  background.compton = parameters.compton;
  background.fluorescence = parameters.fluorescence;
  background.way_out = column_of(material, parameters.thickness_mm / 2);
  check(background);
  return background;
}

std::vector<Background> backgrounds_of(const Material& material, double volume_um3,
                                       const Dimming& dimming, double energy_eV) {
  std::vector<Background> backgrounds;
  if (volume_um3 > 0) {
    backgrounds.push_back(volume_of(material, volume_um3));
  }
  return dimmed(std::move(backgrounds), dimming, energy_eV);
}

std::vector<Background> backgrounds_of(const Contents& contents, double volume_um3,
                                       double added_b_A2, const Dimming& dimming,
                                       double energy_eV) {
  static const auto* const water = new Material(Material::water);
  std::vector<Background> backgrounds;
  if (volume_um3 > 0 && !contents.ordered_per_A3().empty()) {
    backgrounds.push_back(disorder_of(
        contents.ordered_per_A3(), std::max(contents.b_factor_A2() + added_b_A2, 0.0), volume_um3));
  }
  if (volume_um3 > 0 && contents.solvent_fraction() > 0) {
    backgrounds.push_back(volume_of(*water, contents.solvent_fraction() * volume_um3));
  }
  return dimmed(std::move(backgrounds), dimming, energy_eV);
}

} // namespace exabragg::experiment
