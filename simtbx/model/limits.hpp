// Limits on size. Each is far above what an experiment needs; input past one is refused before
// anything is allocated.
#pragma once

#include <cstdint>
#include <string_view>

namespace exabragg::limits {

inline constexpr int panels = 100'000;
inline constexpr int panel_side = 1'000'000;
inline constexpr int layers = 1'000;
inline constexpr int oversample = 1'000;
inline constexpr int sources = 1'000'000;
inline constexpr int lattices = 10'000;
/// Scan steps times mosaic domains, over all lattices of a shot.
inline constexpr int orientations = 4'000'000;
inline constexpr int stencil = 10;
inline constexpr int operators = 192;
inline constexpr int backgrounds = 100;
inline constexpr int background_knots = 1'000'000;
inline constexpr int spread_radius = 256;
inline constexpr std::int64_t shots = std::int64_t{1} << 48;
inline constexpr int site_groups = 256;
inline constexpr int miller_index = 32'767;
/// Entries in the smallest box of Miller indices that holds every listed reflection.
inline constexpr std::int64_t miller_box = std::int64_t{1} << 30;
inline constexpr std::int64_t whitelist_pixels = (std::int64_t{1} << 32) - 1;

/// Refuses `bytes` if they exceed `available`; `what` names the key that asks for them.
void require_memory(std::string_view what, double bytes, double available);
/// The memory that this process may have: the machine's, or its control group's or its own limit.
double host_memory_bytes();

} // namespace exabragg::limits
