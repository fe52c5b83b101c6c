// The pixels that must be rendered so that a policy's own get their point spread.
#pragma once

#include "policies/whitelist.hpp"
#include "simtbx/device/tiles.hpp"
#include "simtbx/response/pixel_set.hpp"

namespace exabragg::response {

struct Margin {
  /// For every pixel of the detector, at any radius.
  explicit Margin(const Detector& detector);
  /// For the flat `pixels`, among which negative ones are skipped.
  Margin(const Detector& detector, std::span<const std::int64_t> pixels, int radius);

  device::Memory patches; ///< PixelBoxes that hold the policy's pixels.
  device::Memory runs;    ///< The pixels to render; a pixel's place among them is its slot.
  std::int64_t slot_count = 0;
  std::unique_ptr<Whitelist> policy; ///< Of those pixels, unless they are the whole detector.
  device::TileRoom tile_room;        ///< For that policy.
};

} // namespace exabragg::response
