// The errors of a detector that stay in place: a smooth map of its efficiency, and hot pixels.
#pragma once

#include "simtbx/model/detector.hpp"

namespace exabragg {

/// These decide where the flaws are. How strong they are is the Noise's.
struct FlawPattern {
  std::int64_t seed = 0;
  /// At this distance the map's correlation has fallen to 0.39. With 0 there is no map.
  double smooth_px = 0;
  double hot_fraction = 0;

  [[nodiscard]] bool is_empty() const { return smooth_px == 0 && hot_fraction == 0; }
  bool operator==(const FlawPattern&) const = default;
};

/// One pixel's. The lowest bit says whether it is hot, and the others hold the map's value.
using Flaw = std::int16_t;
inline constexpr float flaw_steps_per_deviation = 2048;

EXABRAGG_INLINE bool is_hot(int flaw) { return (flaw & 1) != 0; }
/// `error` is the map's r.m.s.
EXABRAGG_INLINE float efficiency_of(int flaw, float error) {
  const float factor =
      std::fma(static_cast<float>(flaw >> 1), error * (1 / flaw_steps_per_deviation), 1.0F);
  return factor > 0 ? factor : 0;
}

/// Those of every pixel.
std::vector<Flaw> flaws_of(const Detector& detector, const FlawPattern& pattern);
/// The same for some flat `pixels`, in time and memory that follow their number. Negative ones get
/// none.
std::vector<Flaw> flaws_of(const Detector& detector, const FlawPattern& pattern,
                           std::span<const std::int64_t> pixels);

} // namespace exabragg
