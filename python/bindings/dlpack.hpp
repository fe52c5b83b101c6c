// Lends a result on a GPU to another library, by DLPack's Python protocol.
#pragma once

#include "simtbx/result.hpp"

#include <pybind11/pybind11.h>

namespace exabragg::python {

/// DLPack's (device type, device number) of every result.
std::pair<int, int> dlpack_device();
/// A "dltensor" capsule, which keeps the result alive until its consumer is done. It then calls
/// `ending`, unless that is None, before it lets the result go.
pybind11::capsule to_dlpack(const Result& result, std::vector<std::int64_t> shape,
                            const pybind11::object& ending);

} // namespace exabragg::python
