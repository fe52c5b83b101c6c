#include "simtbx/response/margin.hpp"

#include "simtbx/model/limits.hpp"
#include "simtbx/response/spread.hpp"

#include <algorithm>
#include <map>

namespace exabragg::response {
namespace {

using device::Memory;

/// The bounding box of the pixels in each cell of a grid of patches.
std::vector<PixelBox> patches_of(const Detector& detector, std::span<const std::int64_t> pixels) {
  std::map<std::array<int, 3>, PixelBox> cells;
  for (const std::int64_t pixel : pixels) {
    if (pixel < 0) {
      continue;
    }
    const auto [panel, slow, fast] = detector.address(pixel);
    const std::array cell{panel, slow / patch_height, fast / patch_width()};
    PixelBox& box = cells.try_emplace(cell, PixelBox{panel, fast, 0, slow, 0}).first->second;
    box = {panel, std::min(box.fast_begin, fast), std::max(box.fast_end, fast + 1),
           std::min(box.slow_begin, slow), std::max(box.slow_end, slow + 1)};
  }
  std::vector<PixelBox> patches;
  patches.reserve(cells.size());
  for (const auto& [cell, box] : cells) {
    patches.push_back(box);
  }
  return patches;
}

} // namespace

Margin::Margin(const Detector& detector) : slot_count(detector.pixel_count()) {
  std::vector<PixelBox> boxes;
  for (int panel = 0; panel < std::ssize(detector.panels()); ++panel) {
    const PanelPixels pixels = panel_pixels(detector, panel);
    for (int slow = 0; slow < pixels.height; slow += patch_height) {
      for (int fast = 0; fast < pixels.width; fast += patch_width()) {
        boxes.push_back({panel, fast, std::min(fast + patch_width(), pixels.width), slow,
                         std::min(slow + patch_height, pixels.height)});
      }
    }
  }
  patches = Memory::upload<PixelBox>("patches", boxes);
  runs = Memory::upload<PixelRun>("margin", std::array{PixelRun{0, slot_count, 0}});
}

Margin::Margin(const Detector& detector, std::span<const std::int64_t> pixels, int radius) {
  std::vector<PixelBox> boxes = patches_of(detector, pixels);
  patches = Memory::upload<PixelBox>("patches", boxes);
  for (PixelBox& box : boxes) {
    box = panel_pixels(detector, box.panel).widened(box, radius);
  }
  const std::vector<PixelRun> needed = runs_of(detector, boxes);
  runs = Memory::upload<PixelRun>("margin", needed);

  for (const PixelRun& run : needed) {
    slot_count += run.end - run.begin;
  }
  limits::require_memory("the margin for noise.point_spread_radius_px",
                         static_cast<double>(slot_count) * sizeof(std::int64_t),
                         limits::host_memory_bytes());
  std::vector<std::int64_t> widened;
  widened.reserve(slot_count);
  for (const PixelRun& run : needed) {
    for (std::int64_t pixel = run.begin; pixel < run.end; ++pixel) {
      widened.push_back(pixel);
    }
  }
  policy = std::make_unique<Whitelist>(detector, widened);
  tile_room = device::TileRoom(policy->tile_count(), policy->slot_count());
}

} // namespace exabragg::response
