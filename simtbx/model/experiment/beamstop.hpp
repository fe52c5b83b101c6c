// An opaque disc that faces the sample, on an arm that runs outwards from its centre.
#pragma once

#include "simtbx/model/experiment/forms.hpp"
#include "simtbx/model/shot.hpp"

namespace exabragg::experiment {

/// Give one of the first two.
struct BeamstopParameters {
  std::optional<double> distance_mm{}; ///< From the sample, along -z.
  std::optional<Vec3> position_mm{};
  double radius_mm = 0;
  double arm_width_mm = 0;
  Vec3 arm_direction{0, -1, 0};
  double edge_width_mm = 0;
};

template <> struct Declaration<BeamstopParameters> {
  static constexpr std::string_view table = "beamstop";
  static void each(auto& p, const auto& key) {
    key("distance_mm", p.distance_mm, Rule{.range = {{1e-3, 1e7}}, .displaces = {"position_mm"}});
    key("position_mm", p.position_mm, Rule{limits::position_mm, Varies::freely});
    key("radius_mm", p.radius_mm, Rule{{{0, 1e4}}, Varies::freely});
    key("arm_width_mm", p.arm_width_mm);
    key("arm_direction", p.arm_direction);
    key("edge_width_mm", p.edge_width_mm);
  }
};

inline exabragg::Beamstop resolve(BeamstopParameters& p) {
  the_one_given("beamstop", {{"distance_mm", p.distance_mm}, {"position_mm", p.position_mm}});
  require_ranges(p);
  const exabragg::Beamstop beamstop{p.position_mm.value_or(Vec3{0, 0, -p.distance_mm.value_or(0)}),
                                    p.radius_mm, p.arm_width_mm, p.arm_direction, p.edge_width_mm};
  validate(beamstop);
  p.distance_mm.reset();
  p.position_mm = beamstop.position_mm;
  return beamstop;
}

using Beamstop = Part<BeamstopParameters, exabragg::Beamstop>;

} // namespace exabragg::experiment
