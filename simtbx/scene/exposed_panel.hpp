// A panel as one shot sees it, and the points within its pixels.
#pragma once

#include "simtbx/scene/scene.hpp"

namespace exabragg::scene {

/// The detector as one shot sees one of its panels.
struct ExposedPanel {
  const Scene& scene;
  const Exposure& exposure;
  const PanelFrame& panel;

  /// `fast` and `slow` are in pixels from the panel's origin.
  [[nodiscard]] EXABRAGG_INLINE Vec3 point(double fast, double slow, double depth_mm) const {
    const Vec3 corner = multiply_add(depth_mm, panel.normal, panel.origin_mm + exposure.shift_mm);
    return multiply_add(fast, panel.fast_step_mm, multiply_add(slow, panel.slow_step_mm, corner));
  }
};

/// A place within a pixel: a sub-pixel's centre, halfway through a layer.
struct SamplePoint {
  double fast, slow, depth_mm;
  int layer;
};

EXABRAGG_INLINE SamplePoint sample_point(const Exposure& exposure, int sample) {
  if (exposure.samples() == 1) {
    return {0.5, 0.5, 0.5 * exposure.layer_mm - exposure.lift_mm, 0};
  }
  const int layer = sample % exposure.layers;
  const int column = sample / exposure.layers % exposure.oversample;
  const int row = sample / exposure.layers / exposure.oversample;
  return {(column + 0.5) / exposure.oversample, (row + 0.5) / exposure.oversample,
          (layer + 0.5) * exposure.layer_mm - exposure.lift_mm, layer};
}

} // namespace exabragg::scene
