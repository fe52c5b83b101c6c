// The whitelists of many shots, rendered in one launch. Slots run through the shots in turn, and
// within a shot through its list.
#pragma once

#include "policies/memory_policy.hpp"
#include "policies/pixel_list.hpp"

namespace exabragg {

class Resident : public PixelList {
public:
  /// One list of flat indices for each shot. Throws InputError for one that the detector lacks.
  Resident(const Detector& detector, std::span<const std::span<const std::int64_t>> shots)
      : PixelList(detector, shots) {}

  /// With the tiles of the shots from `first` to `end` only. Their slots stay as they are.
  [[nodiscard]] Indexing indexing_of(std::size_t first, std::size_t end) const {
    Indexing part = indexing();
    part.tiles = part.tiles.subspan(first_tile(first), first_tile(end) - first_tile(first));
    return part;
  }
};

static_assert(MemoryPolicy<Resident>);

} // namespace exabragg
