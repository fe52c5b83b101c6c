#pragma once

#include <pybind11/pybind11.h>

namespace exabragg::python {

/// Adds the single rays of stills to exabragg._native._model.
void bind_rays(pybind11::module_& module);

} // namespace exabragg::python
