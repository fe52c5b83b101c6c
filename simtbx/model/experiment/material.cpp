#include "simtbx/model/experiment/material.hpp"

#include "simtbx/model/error.hpp"

#include <algorithm>
#include <array>
#include <cctype>

namespace exabragg::experiment {

using namespace detail;

namespace {

struct Named {
  std::string_view name, composition;
  double density_g_per_cm3;
  std::string_view alias{};
};

/// Gases are at 20 °C and one atmosphere. The mixtures and most densities are NIST's, as xraylib
/// lists them. The sensors' are cctbx's, so that DIALS corrects for the parallax that is simulated.
constexpr auto names = std::to_array<Named>({
    {"water", "H2O", 0.998},
    {"air", "0.0124% C + 75.5267% N + 23.1781% O + 1.2827% Ar", 1.205e-3},
    {"ice", "H2O", 0.931},
    {"helium", "He", 1.663e-4},
    {"nitrogen", "N2", 1.165e-3},
    {"glycerol", "C3H8O3", 1.261},
    {"ethylene glycol", "C2H6O2", 1.113},
    {"PEG", "C2H4O", 1.125},
    {"MPD", "C6H14O2", 0.92},
    {"oil", "CH2", 0.87, "paraffin oil"},
    {"monoolein", "C21H40O4", 0.94},
    {"Kapton", "C22H10N2O5", 1.42, "polyimide"},
    {"Mylar", "C10H8O4", 1.4, "PET"},
    {"nylon", "C6H11NO", 1.14},
    {"PMMA", "C5H8O2", 1.19},
    {"polycarbonate", "C16H14O3", 1.2},
    {"polypropylene", "C3H6", 0.9},
    {"polystyrene", "C8H8", 1.06},
    {"PDMS", "C2H6OSi", 0.97},
    {"fused silica", "SiO2", 2.2, "quartz glass"},
    {"borosilicate glass",
     "4.0064% B + 53.9562% O + 2.8191% Na + 1.1644% Al + 37.722% Si + 0.3321% K", 2.23},
    {"silicon nitride", "Si3N4", 3.17},
    {"mica", "KAl3Si3O10(OH)2", 2.83},
    {"diamond", "C", 3.515},
    {"beryllium", "Be", 1.848},
    {"aluminium", "Al", 2.699, "aluminum"},
    {"Si", "Si", 2.33, "silicon"},
    {"CdTe", "CdTe", 6.2},
    {"GaAs", "GaAs", 5.32},
});

const Named* find_named(std::string_view name) {
  name = trimmed(name);
  const auto is = [&](std::string_view known) {
    const auto lower = [](unsigned char letter) { return std::tolower(letter); };
    return !name.empty() && std::ranges::equal(name, known, {}, lower, lower);
  };
  const auto* found = std::ranges::find_if(
      names, [&](const Named& each) { return is(each.name) || is(each.alias); });
  return found == names.end() ? nullptr : found;
}

/// One gram of a material.
struct Gram {
  Atoms moles{};
  std::map<std::string_view, double> named_parts{};
  std::optional<double> volume_cm3 = 0; ///< Unknown if a part is a formula.
};

/// `given` is the key and its value.
[[noreturn]] void refuse_unknown(std::string_view given) {
  std::string known;
  for (const Named& each : names) {
    known += worded(known.empty() ? "" : ", ", each.name);
  }
  refuse(given, ": give a formula such as 'C3H8O3', percentages by mass such as ",
         "'75% water + 25% glycerol', or one of ", known);
}

/// A listed composition has formulas alone.
Gram gram_of(std::string_view text, std::string_view given, bool has_names) {
  Gram gram;
  const auto add = [&](std::string_view part, double grams) {
    if (const Named* named = has_names ? find_named(part) : nullptr) {
      add_to(gram.moles, gram_of(named->composition, given, false).moles, grams);
      gram.named_parts[named->name] += grams;
      if (gram.volume_cm3) {
        *gram.volume_cm3 += grams / named->density_g_per_cm3;
      }
      return;
    }
    if (is_hydrate(trimmed(part))) {
      refuse(given, ": put a hydrate's water in brackets, as in 'CuSO4(H2O)5'");
    }
    const std::optional<Atoms> atoms = atoms_in(part);
    if (!atoms) {
      refuse_unknown(given);
    }
    add_to(gram.moles, *atoms, grams / mass_of(*atoms));
    gram.volume_cm3.reset();
  };
  if (text.find('%') == std::string_view::npos) {
    add(text, 1);
    return gram;
  }
  double total = 0;
  for (std::size_t first = 0, end = 0; end != std::string_view::npos; first = end + 1) {
    end = text.find('+', first);
    std::string_view part = trimmed(text.substr(first, end - first));
    const std::optional<double> percent = take_number(part);
    if (!percent || !trimmed(part).starts_with('%')) {
      refuse_unknown(given);
    }
    add(trimmed(part).substr(1), *percent / 100);
    total += *percent;
  }
  if (std::abs(total - 100) > 0.5) {
    refuse(given, " adds up to ", total, "%: give percentages by mass that add up to 100");
  }
  return gram;
}

} // namespace

Material::Material(std::string_view text, std::optional<double> density_g_per_cm3,
                   std::string_view prefix) {
  constexpr std::size_t longest = 2000;
  if (text.size() > longest) {
    refuse(prefix, "material has ", text.size(), " characters: give at most ", longest);
  }
  const std::string given = worded(prefix, "material = '", text, "'");
  const Gram gram = gram_of(text, given, true);
  const double grams = mass_of(gram.moles); // Rounded percentages may leave it a little off 1.
  if (density_g_per_cm3) {
    require_within(worded(prefix, "density_g_per_cm3"), *density_g_per_cm3, densities_g_per_cm3);
  } else if (gram.volume_cm3) {
    density_g_per_cm3 = grams / *gram.volume_cm3;
  } else {
    refuse(given, " has no known density: give ", prefix, "density_g_per_cm3");
  }
  add_to(atoms_per_A3_, gram.moles, *density_g_per_cm3 / grams * daltons_per_A3);
  for (const auto& [name, share] : gram.named_parts) {
    parts_[name] = share * *density_g_per_cm3 / grams;
  }
}

std::optional<std::string_view> Material::listed(std::string_view name) {
  const Named* named = find_named(name);
  return named == nullptr ? std::nullopt : std::optional(named->name);
}

Attenuation Material::attenuation_at(double energy_eV) const {
  const auto [low, high] = energies_with_data_eV;
  if (std::isnan(energy_eV) || energy_eV < low || energy_eV > high) {
    refuse("absorption has no data at ", energy_eV, " eV: give a beam from ", low, " to ", high,
           " eV");
  }
  const double x = std::log(energy_eV);
  Attenuation sum;
  for (const auto& [z, per_A3] : atoms_per_A3_) {
    const FreeAtom& atom = element(z);
    const double g_per_cm2_mm = per_A3 * atom.g_per_mol / daltons_per_A3 / 10;
    sum.photoelectric_per_mm += g_per_cm2_mm * std::exp(value_at(atom.photoelectric, x));
    sum.compton_per_mm += g_per_cm2_mm * std::exp(value_at(atom.compton, x));
    sum.elastic_per_mm += g_per_cm2_mm * std::exp(value_at(atom.elastic, x));
  }
  return sum;
}

} // namespace exabragg::experiment
