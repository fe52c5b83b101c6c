// Binds the prediction of spots into exabragg._native._model.
#pragma once

#include <pybind11/pybind11.h>

namespace exabragg::python {

void bind_prediction(pybind11::module_& module);

} // namespace exabragg::python
