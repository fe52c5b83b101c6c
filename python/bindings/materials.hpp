#pragma once

#include <pybind11/pybind11.h>

namespace exabragg::python {

void bind_materials(pybind11::module_& module);

} // namespace exabragg::python
