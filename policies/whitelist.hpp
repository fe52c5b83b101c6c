// A list of pixels, which may be unsorted, hold repeats or be empty. A pixel's slot is its place in
// the list. Nothing here grows with the detector.
#pragma once

#include "policies/memory_policy.hpp"
#include "policies/pixel_list.hpp"

namespace exabragg {

class Whitelist : public PixelList {
public:
  /// `pixels` are flat indices. Throws InputError for one that the detector does not have.
  Whitelist(const Detector& detector, std::span<const std::int64_t> pixels)
      : PixelList(detector, std::span(&pixels, 1)) {}
};

} // namespace exabragg
