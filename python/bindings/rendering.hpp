// What the bindings of simulators and of fits share.
#pragma once

#include "simtbx/simulator.hpp"

#include <utility>

namespace exabragg::python {

inline Mode mode_of(bool exact) { return exact ? Mode::exact : Mode::culled; }

inline std::pair<Result, double> with_seconds(const Result& result) {
  return {result, result.render_seconds};
}

} // namespace exabragg::python
