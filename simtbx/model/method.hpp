// What each method of sampling can render.
#pragma once

#include "simtbx/model/shot.hpp"

namespace exabragg::detail {

/// The continuous method integrates a frame in this many equal steps, of up to a degree each.
std::int64_t continuous_steps(const Scan& scan);

bool has_halos(const Shot& shot);

/// The shot's own, or the one that its counts and lattices call for.
Method method_of(const Shot& shot, const Sensor& sensor);

/// Refuses whatever the shot's method would ignore or cannot integrate.
void validate_method(const Shot& shot, const Sensor& sensor);

} // namespace exabragg::detail
