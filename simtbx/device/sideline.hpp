// How the host reaches the device while kernels run there. A GPU makes these copies on a second
// execution space instance, so they do not wait for the queued work. Call within device::run(), or
// from the Watch that it was given.
#pragma once

#include <chrono>
#include <cstdint>

namespace exabragg::device {

/// Sets up the second instance, unless that is done. No kernel may be running.
void open_sideline();

/// Reads or writes one word of the device's memory at once.
std::int64_t peek(std::int64_t* word);
void poke(std::int64_t* word, std::int64_t value);

/// Says whether all the work that is queued ends within `patience`.
bool falls_idle(std::chrono::milliseconds patience);

} // namespace exabragg::device
