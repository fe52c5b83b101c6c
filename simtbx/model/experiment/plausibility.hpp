// Warnings and refusals of experiments that can be rendered, but that nobody would mean.
#pragma once

#include "simtbx/model/experiment/shot.hpp"
#include "simtbx/model/experiment/structure.hpp"

namespace exabragg::experiment {

struct Slip {
  std::string_view kind;
  std::string message;
};

/// The shot's likely slips. Throws InputError where its image would have no absolute scale.
std::vector<Slip> slips_in(const Shot& shot, const Structure& structure);

} // namespace exabragg::experiment
