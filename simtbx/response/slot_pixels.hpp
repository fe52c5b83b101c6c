// Tells the host which pixel each of a policy's slots stands for. Call within device::run().
#pragma once

#include "simtbx/response/launches.hpp"

#include <algorithm>

namespace exabragg::response {

/// A PanelPixels for each panel.
inline device::Memory upload_panel_pixels(const Detector& detector) {
  std::vector<PanelPixels> panels(detector.panels().size());
  for (int panel = 0; panel < std::ssize(panels); ++panel) {
    panels[panel] = panel_pixels(detector, panel);
  }
  return device::Memory::upload<PanelPixels>("panels", panels);
}

/// Each slot's flat pixel, or -1, on the host.
template <PixelIndexing Indexing> device::Memory pixels_of(const Launches<Indexing>& launches) {
  const std::size_t bytes = launches.slot_count * sizeof(std::int64_t);
  const device::Memory listed("pixels", bytes, device::Memory::Place::staging);
  const device::Memory pixels("pixels", bytes);
  std::ranges::fill(listed.as<std::int64_t>(), -1);
  pixels.copy_from(listed, bytes);
  launches.list(pixels.as<std::int64_t>());
  pixels.copy_to(listed);
  return listed;
}

} // namespace exabragg::response
