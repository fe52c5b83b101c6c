// Scattering by amorphous matter: molecules times the square of a tabulated form factor, and what
// their atoms give off at lower energies.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace exabragg {

struct Background {
  std::vector<double> stol_per_A{}; ///< sin θ / λ of each knot, strictly rising.
  std::vector<double> amplitudes{}; ///< F in electrons at each knot.
  double molecules = 0;
  double transmission = 1; ///< The share that the sample does not absorb, at the beam's energy.

  // From the rest, experiment::resolved() finds a shot's Inelastic for its beam and detector.
  std::optional<std::string> formula{}; ///< Of one molecule. Without it, the curve is all.
  bool compton = true, fluorescence = true;
  /// The formula of a column of 1 Å² along the mean way out of the sample, which absorbs each
  /// fluorescence line at its own energy.
  std::optional<std::string> way_out{};
  bool of_sample = false; ///< Whether it was made for a crystal with a size, or for its drop.

  [[nodiscard]] double effective_molecules() const { return molecules * transmission; }
};

/// Photons of one energy that leave the sample alike in all directions, unpolarized.
struct Fluorescence {
  double electrons2 = 0;
  std::optional<double> attenuation_length_mm{}; ///< In place of the sensor's own.
  double air_attenuation_per_mm = 0;
};

/// What all the backgrounds of a shot give off at lower energies than the beam's.
struct Inelastic {
  /// Its amplitudes are √S, the root of a molecule's incoherent scattering function.
  std::optional<Background> compton{};
  /// -d ln(signal) / d ln E of a photon, by which the detector sees the energy that one has lost.
  double compton_slope = 0;
  std::vector<Fluorescence> lines{};
};

/// Throws InputError.
void validate(const Background& background);

} // namespace exabragg
