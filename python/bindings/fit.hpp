#pragma once

#include <pybind11/pybind11.h>

namespace exabragg::python {

/// Adds Fit to exabragg._native._render.
void bind_fitting(pybind11::module_& module);

} // namespace exabragg::python
