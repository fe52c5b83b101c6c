// The observed pixels of many shots, sorted into their shoeboxes and kept on the device.
#pragma once

#include "simtbx/device/memory.hpp"
#include "simtbx/model/shot.hpp"

namespace exabragg::fit {

/// A shot of one lattice. The three lists are equally long.
struct Observation {
  Shot shot;
  std::span<const std::int64_t> pixels;
  std::span<const float> photons;      ///< NaN for a pixel that does not count.
  std::span<const std::int32_t> boxes; ///< From 0. The shot has boxes up to the greatest.
};

struct Member {
  std::uint32_t slot;
  float photons;
  std::int16_t fast, slow; ///< From its box's first pixel, where there are planes.
};

struct Box {
  std::uint32_t first, count; ///< Of the members.
  double mean_fast, mean_slow;
};

struct Observed {
  /// Throws InputError.
  Observed(const Detector& detector, std::span<const Observation> observations, bool planes);

  [[nodiscard]] std::size_t box_count() const { return boxes.as<Box>().size(); }

  device::Memory members, boxes;
};

} // namespace exabragg::fit
