#include "simtbx/response/pixel_set.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/limits.hpp"

#include <algorithm>
#include <limits>

namespace exabragg::response {

PanelPixels panel_pixels(const Detector& detector, int panel) {
  const auto [width, height] = detector.panels()[panel].size;
  return {detector.first_pixel(panel), static_cast<int>(width), static_cast<int>(height)};
}

std::vector<PixelRun> runs_of(const Detector& detector, std::span<const PixelBox> boxes) {
  std::size_t count = 0;
  for (const PixelBox& box : boxes) {
    count += box.slow_end - box.slow_begin;
  }
  constexpr std::string_view what = "the rows of the mask or of the point spread's margin";
  detail::require_count(what, count, 0, std::numeric_limits<int>::max());
  limits::require_memory(what, static_cast<double>(count * sizeof(PixelRun)),
                         limits::host_memory_bytes());

  std::vector<PixelRun> rows;
  rows.reserve(count);
  for (const PixelBox& box : boxes) {
    const PanelPixels panel = panel_pixels(detector, box.panel);
    for (int slow = box.slow_begin; slow < box.slow_end; ++slow) {
      rows.push_back({panel.flat(slow, box.fast_begin), panel.flat(slow, box.fast_end), 0});
    }
  }
  std::ranges::sort(rows, {}, &PixelRun::begin);

  std::vector<PixelRun> runs;
  for (const PixelRun& row : rows) {
    if (runs.empty()) {
      runs.push_back(row);
    } else if (PixelRun& last = runs.back(); row.begin <= last.end) {
      last.end = std::max(last.end, row.end);
    } else {
      runs.push_back({row.begin, row.end, last.before + last.end - last.begin});
    }
  }
  return runs;
}

} // namespace exabragg::response
