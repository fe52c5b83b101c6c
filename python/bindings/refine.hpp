#pragma once

#include <pybind11/pybind11.h>

namespace exabragg::python {

/// Adds SpotSet and its record types to exabragg._native._render.
void bind_refinement(pybind11::module_& module);

} // namespace exabragg::python
