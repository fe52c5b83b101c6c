// What the bindings of simulators and of fits share.
#pragma once

#include "simtbx/simulator.hpp"

namespace exabragg::python {

inline Mode mode_of(bool exact) { return exact ? Mode::exact : Mode::culled; }

} // namespace exabragg::python
