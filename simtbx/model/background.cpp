#include "simtbx/model/background.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/limits.hpp"

namespace exabragg {

using namespace detail;

void validate(const Background& background) {
  const std::vector<double>& stol = background.stol_per_A;
  require_count("background.stol_per_A", stol.size(), 2, limits::background_knots);
  if (background.amplitudes.size() != stol.size()) {
    refuse("background.amplitudes has ", background.amplitudes.size(),
           " entries: give one for each of the ", stol.size(), " knots");
  }
  for (std::size_t i = 0; i < stol.size(); ++i) {
    require_within("background.stol_per_A", stol[i], 0, 1e6);
    require_within("background.amplitudes", background.amplitudes[i], 0, 1e12);
    if (i > 0 && stol[i] <= stol[i - 1]) {
      refuse("background.stol_per_A = ", stol[i], " follows ", stol[i - 1],
             ": list the knots in strictly rising order");
    }
  }
  require_within("background.molecules", background.molecules, 0, 1e60);
  require_within("background.transmission", background.transmission, 0, 1);
}

} // namespace exabragg
