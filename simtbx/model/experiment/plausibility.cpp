#include "simtbx/model/experiment/plausibility.hpp"

namespace exabragg::experiment {

using namespace detail;

namespace {

/// Diffraction is done between these, and its energies in keV are numbers below the first.
constexpr limits::Range usual_energies_eV{200, 1e6};
/// Crystals of one structure differ by a few per cent at most.
constexpr double edge_tolerance = 0.1;
constexpr double angle_tolerance_deg = 5;
/// A scale from this on counts the lit domains, as simtbx's does. A smaller one is a factor.
constexpr double least_scale_of_a_size = 100;

void require_size(const Crystal& crystal) {
  const CrystalParameters& p = crystal.parameters();
  if (!p.illuminated_volume_um3 && !p.size_um && p.scale < least_scale_of_a_size) {
    refuse("crystal.illuminated_volume_um3 is missing, and a beam of photons needs it: give the ",
           "volume of crystal in the beam, or crystal.size_um. One mosaic domain has ",
           shown(crystal.domain_volume_A3() / 1e12, 3), " µm³");
  }
}

std::optional<std::string> wrong_energy(const Beam& beam) {
  const std::vector<double>& wavelengths_A = beam.lines().wavelengths_A;
  for (const double wavelength_A : {wavelengths_A.front(), wavelengths_A.back()}) {
    const double energy_eV = eV_times_A / wavelength_A;
    const auto found = [&] {
      return worded("the beam has photons of ", shown(energy_eV), " eV (", shown(wavelength_A, 4),
                    " Å), ");
    };
    if (energy_eV > usual_energies_eV.high) {
      return found() + "far beyond X-rays: give energies in eV, and wavelengths in Å";
    }
    if (energy_eV < usual_energies_eV.low) {
      return worded(found(), "too soft for diffraction: give wavelengths in Å, and energies in ",
                    "eV, so that ", shown(energy_eV),
                    " keV is energy_eV = ", shown(1000 * energy_eV));
    }
  }
  return std::nullopt;
}

std::optional<std::string> wrong_volume(const Shot& shot) {
  double volume = 0;
  for (const Crystal& crystal : shot.lattices) {
    volume = std::max(volume, crystal.parameters().illuminated_volume_um3.value_or(0));
  }
  if (fits_the_beam(volume, shot.beam)) {
    return std::nullopt;
  }
  const Pair<double> size = shot.beam.parameters().spot_size_um.value_or(0);
  const double area = size[0] * size[1];
  return worded("crystal.illuminated_volume_um3 = ", shown(volume), " would be ",
                shown(volume / area / 1e3, 3), " mm of crystal along a beam of ", shown(size[0]),
                " x ", shown(size[1]), " µm, so the spots are too bright: give only the part in ",
                "the beam, which is ", shown(area), " µm² times its thickness");
}

std::optional<std::string> wrong_cell(const Crystal& crystal, const UnitCell& expected) {
  const UnitCell found = unit_cell_of(crystal.bare().cell());
  for (std::size_t i = 0; i < 3; ++i) {
    if (std::abs(found[i] / expected[i] - 1) > edge_tolerance ||
        std::abs(found[i + 3] - expected[i + 3]) > angle_tolerance_deg) {
      return worded("the crystal's cell ", shown(found), " is far from that of the amplitudes, so ",
                    "they belong to another crystal or setting: give crystal.unit_cell = ",
                    shown(expected), ", or other amplitudes");
    }
  }
  return std::nullopt;
}

} // namespace

std::vector<Slip> slips_in(const Shot& shot, const Structure& structure) {
  if (!shot.lattices.empty() && structure.unscaled) {
    refuse(*structure.unscaled);
  }
  if (shot.beam.counts_photons) {
    std::ranges::for_each(shot.lattices, require_size);
  }
  if (shot.scan && !shot.lattices.empty() &&
      std::ranges::none_of(shot.lattices, &Crystal::has_size)) {
    refuse_unused("scan", "without crystal.size_um",
                  {{"travel_um", shot.scan->parameters().travel_um}});
  }
  if (shot.beam.parameters().profile.kind() == BeamProfile::Kind::picture &&
      !std::ranges::all_of(shot.lattices, &Crystal::has_size)) {
    refuse("a picture as beam.profile has no use for a crystal without a size: give ",
           "crystal.size_um, or another profile");
  }
  std::vector<Slip> slips;
  const auto add = [&](std::string_view kind, std::optional<std::string> message) {
    if (message) {
      slips.push_back({kind, std::move(*message)});
    }
  };
  add("energy", wrong_energy(shot.beam));
  add("volume", wrong_volume(shot));
  if (structure.unit_cell) {
    for (const Crystal& crystal : shot.lattices) {
      add("cell", wrong_cell(crystal, *structure.unit_cell));
    }
  }
  return slips;
}

} // namespace exabragg::experiment
