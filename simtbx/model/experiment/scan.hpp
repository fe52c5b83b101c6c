// A right-handed rotation during the exposure.
#pragma once

#include "simtbx/model/experiment/forms.hpp"
#include "simtbx/model/shot.hpp"

namespace exabragg::experiment {

struct ScanParameters {
  Vec3 axis{1, 0, 0};
  double start_deg = 0;
  double width_deg = 0;
  Count steps{}; ///< A number chooses the discrete method, which samples the middle of each.
  /// How far a crystal that has a size moves in each frame, as in a helical scan. It is in the
  /// laboratory frame at scan angle 0, and turns with the scan.
  std::optional<Vec3> travel_um{};
};

template <> struct Declaration<ScanParameters> {
  static constexpr std::string_view table = "scan";
  static void each(auto& p, const auto& key) {
    key("axis", p.axis);
    key("start_deg", p.start_deg);
    key("width_deg", p.width_deg);
    key("steps", p.steps);
    key("travel_um", p.travel_um, Rule{{{-1e5, 1e5}}});
  }
};

inline exabragg::Scan resolve(const ScanParameters& p) {
  require_ranges(p);
  const exabragg::Scan scan{p.axis, p.start_deg, p.width_deg, p.steps.given};
  validate(scan);
  return scan;
}

using Scan = Part<ScanParameters, exabragg::Scan>;

} // namespace exabragg::experiment
