// What the kernels ask of an NVIDIA card, whatever this build's backend is.
#pragma once

#include "simtbx/device/bounds.hpp"

#include <map>
#include <string>

namespace exabragg::test {

/// Those whose scratch is declared in a header, with a warp's 32 lanes.
std::map<std::string, device::Demand> kernel_demands();

} // namespace exabragg::test
