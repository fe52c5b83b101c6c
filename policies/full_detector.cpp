#include "policies/full_detector.hpp"

#include <vector>

namespace exabragg {

FullDetector::FullDetector(const Detector& detector) : slot_count_(detector.pixel_count()) {
  std::vector<PanelTiles> panels;
  for (const Panel& panel : detector.panels()) {
    const auto [width, height] = panel.size;
    panels.push_back({tile_count_, detector.first_pixel(panels.size()), static_cast<int>(width),
                      static_cast<int>(height)});
    tile_count_ += ((width + side - 1) / side) * ((height + side - 1) / side);
  }
  panels_ = device::Memory::upload<PanelTiles>("tiles", panels);
}

} // namespace exabragg
