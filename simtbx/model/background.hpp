// Scattering by amorphous matter: molecules times the square of a tabulated form factor.
#pragma once

#include <vector>

namespace exabragg {

struct Background {
  std::vector<double> stol_per_A{}; ///< sin θ / λ of each knot, strictly rising.
  std::vector<double> amplitudes{}; ///< F in electrons at each knot.
  double molecules = 0;
};

/// Throws InputError.
void validate(const Background& background);

} // namespace exabragg
