// The description of an experiment, which the Python classes are faces of.
#pragma once

#include <pybind11/pybind11.h>

namespace exabragg::python {

void bind_experiment(pybind11::module_& module);
/// It needs the classes of bind_experiment().
void bind_series(pybind11::module_& module);

} // namespace exabragg::python
