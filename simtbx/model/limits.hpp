// Limits on sizes and values. Each is far beyond what an experiment needs; input past one is
// refused before anything is allocated.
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
/// Shots that are rendered into one result.
inline constexpr int batch = 65'536;
inline constexpr int site_groups = 256;
inline constexpr int miller_index = 32'767;
/// Entries in the smallest box of Miller indices that holds every listed reflection.
inline constexpr std::int64_t miller_box = std::int64_t{1} << 30;
/// Reflections near the Ewald sphere at one angle, in a prediction of spots.
inline constexpr int predicted_reflections = 100'000'000;
inline constexpr std::int64_t whitelist_pixels = (std::int64_t{1} << 32) - 1;

// No more samples than these are picked for a shot that gives no number.
inline constexpr int picked_layers = 32;
inline constexpr int picked_oversample = 50;
inline constexpr int picked_steps = 10'000;

/// The values that a quantity may take, with both ends.
struct Range {
  double low, high;
};

// These have names because the Python package also needs them, to check its own arguments.
inline constexpr Range wavelength_A{1e-3, 1e3};
inline constexpr Range fluence_per_m2{0, 1e60};
inline constexpr Range cell_edge_A{0.1, 1e5};
inline constexpr Range cells{1, 1e7};
inline constexpr Range domain_size_A{1, 1e8};
inline constexpr Range scale{0, 1e60};
inline constexpr Range b_factor_A2{-1e3, 1e4};
inline constexpr Range d_min_A{1e-4, 1e6};
inline constexpr Range position_mm{-1e7, 1e7};

// The continuous method integrates up to these widths.
inline constexpr Range continuous_frame_deg{-3600, 3600};
inline constexpr Range continuous_mosaic_deg{0, 10};
inline constexpr Range continuous_divergence_mrad{0, 100};
inline constexpr Range illuminated_fwhm_um{0, 1e4};

/// Refuses `bytes` if they exceed `available`; `what` names the key that asks for them.
void require_memory(std::string_view what, double bytes, double available);
/// The memory that this process can still take, of the machine's, its control group's or its own.
double host_memory_bytes();

} // namespace exabragg::limits
