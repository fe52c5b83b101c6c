// The point spread's kernel. It works on patches: boxes of pixels whose sums fit in registers.
#pragma once

#include "simtbx/response/launches.hpp"

namespace exabragg::response {

inline constexpr int patch_height = 8;
int patch_width();

/// The shares that one pixel of a patch's surroundings gives to each of the patch's rows.
struct alignas(16) Shares {
  std::array<float, patch_height> to_row;
};

struct Spread {
  std::span<const PanelPixels> panels;
  std::span<const PixelBox> patches; ///< They do not overlap.
  PixelSet widened;                  ///< Holds every patch, with a border of the radius.
  int radius;
  /// By row of the surroundings, then by distance along it from 0 to the radius. They apply to the
  /// sum of the two pixels at that distance, so those for 0 are halved.
  std::span<const Shares> shares;

  /// Queues setting `spread` at the patches' pixels. Both have a value for each pixel of `widened`.
  void launch(Reals signal, Reals spread) const;
};

} // namespace exabragg::response
