// Sets of a detector's pixels, kept as runs of consecutive flat indices.
#pragma once

#include "simtbx/model/detector.hpp"
#include "simtbx/model/search.hpp"

namespace exabragg::response {

/// How one panel's pixels are numbered.
struct PanelPixels {
  std::int64_t first;
  int width, height;

  [[nodiscard]] EXABRAGG_INLINE std::int64_t flat(int slow, int fast) const {
    return first + std::int64_t{slow} * width + fast;
  }
  /// `box` with a border, as far as the panel goes.
  [[nodiscard]] EXABRAGG_INLINE PixelBox widened(const PixelBox& box, int border) const {
    const auto within = [](int i, int size) { return i < 0 ? 0 : (i < size ? i : size); };
    return {box.panel, within(box.fast_begin - border, width), within(box.fast_end + border, width),
            within(box.slow_begin - border, height), within(box.slow_end + border, height)};
  }
};

PanelPixels panel_pixels(const Detector& detector, int panel);

struct PixelRun {
  std::int64_t begin, end;
  std::int64_t before; ///< The number of pixels in earlier runs.
};

/// The pixels that lie in any of `boxes`, as runs that rise and do not touch.
std::vector<PixelRun> runs_of(const Detector& detector, std::span<const PixelBox> boxes);

/// One run or more, from runs_of().
struct PixelSet {
  std::span<const PixelRun> runs;

  [[nodiscard]] EXABRAGG_INLINE bool holds(std::int64_t pixel) const {
    const PixelRun& run = nearest(pixel);
    return run.begin <= pixel && pixel < run.end;
  }
  /// The place of one of the set's pixels among them all.
  [[nodiscard]] EXABRAGG_INLINE std::int64_t place(std::int64_t pixel) const {
    const PixelRun& run = nearest(pixel);
    return run.before + pixel - run.begin;
  }

private:
  [[nodiscard]] EXABRAGG_INLINE const PixelRun& nearest(std::int64_t pixel) const {
    return runs[last_where(static_cast<int>(runs.size()),
                           [&](int candidate) { return runs[candidate].begin <= pixel; })];
  }
};

} // namespace exabragg::response
