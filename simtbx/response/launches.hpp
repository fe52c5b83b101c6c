// The response's kernels, as the host sees them. Each call queues one.
#pragma once

#include "policies/full_detector.hpp"
#include "policies/pixel_list.hpp"
#include "simtbx/model/noise.hpp"
#include "simtbx/response/pixel_set.hpp"

namespace exabragg::response {

/// The noise of one image or, with `numbers` on the device, of several that lie in a row.
struct Frame {
  Noise noise;
  std::int64_t number;
  std::span<const std::int64_t> numbers{};
  std::span<const Flaw> flaws{}; ///< For each slot whose photons are counted, if the noise has any.
  double pedestal = noise.pedestal();

  [[nodiscard]] EXABRAGG_INLINE std::int64_t number_of(int shot) const {
    return numbers.empty() ? number : numbers[shot];
  }
  /// Whether only counting and saturation act, apart from any flaws and point spread.
  [[nodiscard]] bool is_plain() const {
    return noise.flicker == 0 && noise.calibration == 0 && noise.gain == 1 && pedestal == 0 &&
           noise.read_noise == 0;
  }
};

/// A float32 or a float64 for each slot. The steps work in float64 on either, so they are compiled
/// once.
struct Reals {
  void* data;
  bool exact; ///< Whether they are float64.

  [[nodiscard]] EXABRAGG_INLINE double get(std::int64_t slot) const {
    return exact ? static_cast<double*>(data)[slot] : static_cast<float*>(data)[slot];
  }
  EXABRAGG_INLINE void set(std::int64_t slot, double value) const {
    if (exact) {
      static_cast<double*>(data)[slot] = value;
    } else {
      static_cast<float*>(data)[slot] = static_cast<float>(value);
    }
  }
};

/// A bit for each slot, set where its pixel is masked. Empty if the detector has no mask.
using MaskBits = std::span<std::uint32_t>;

struct Counts {
  std::span<std::int32_t> values;
  MaskBits masked;

  /// `slot` is counted from the first of its image.
  [[nodiscard]] EXABRAGG_INLINE bool hides(std::int64_t slot) const {
    return !masked.empty() && (masked[slot >> 5] >> (slot & 31) & 1) != 0;
  }
};

/// The kernels that run over a policy's pixels. Defined in response/kernel.hpp.
template <PixelIndexing Indexing> struct Launches {
  Indexing indexing;
  std::int64_t tile_count, slot_count;
  std::span<const PanelPixels> panels;

  /// Writes each slot's flat pixel.
  void list(std::span<std::int64_t> pixels) const;
  /// Sets the bits of the slots whose pixels are in `masked`.
  void mark(PixelSet masked, MaskBits bits) const;
  /// Every step, where there is no point spread. The counts may lie where float32 photons do. Only
  /// this takes several images.
  void count(const Frame& frame, Reals photons, Counts counts) const;
  /// The steps before the point spread, in place.
  void detect(const Frame& frame, Reals photons) const;
  /// The steps after it. `signal` has a value for each pixel of `widened`.
  void read_out(const Frame& frame, PixelSet widened, Reals signal, Counts counts) const;
};

extern template struct Launches<FullDetector::Indexing>;
extern template struct Launches<PixelList::Indexing>;

} // namespace exabragg::response
