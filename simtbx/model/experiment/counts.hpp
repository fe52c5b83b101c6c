// The numbers of samples that the discrete method needs, and those that it picks where they are
// automatic. simtbx/model/sampling.hpp finds how sharp the spots are.
#pragma once

#include "simtbx/model/experiment/shot.hpp"
#include "simtbx/model/fallback.hpp"

namespace exabragg::experiment {

/// A number of samples that is too low for the spots.
struct Shortfall {
  std::string_view key;
  std::int64_t used;
  std::string remedy;
};

/// Whether the discrete method has nothing to pick.
bool lacks_no_count(const Shot& shot);

/// A discrete shot with a number for each count. Throws InputError if none will do.
Shot with_counts(const Shot& shot, const Detector& detector, const StructureFactors* amplitudes,
                 detail::Picking picking);

/// Those of a shot whose counts are all numbers.
std::vector<Shortfall> shortfalls_of(const Shot& shot, const Detector& detector,
                                     const StructureFactors* amplitudes);

/// Names the keys with which the continuous method would take a sampled shot, if there are any.
std::optional<std::string> continuous_keys(Shot shot, const Detector& detector,
                                           const StructureFactors* amplitudes);

} // namespace exabragg::experiment
