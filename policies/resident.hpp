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
};

static_assert(MemoryPolicy<Resident>);

} // namespace exabragg
