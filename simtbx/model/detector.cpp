#include "simtbx/model/detector.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/limits.hpp"

#include <algorithm>
#include <string>

namespace exabragg {

using namespace detail;

namespace {

void normalise(Panel& panel, const std::string& key) {
  require_within(key + ".origin_mm", panel.origin_mm, limits::position_mm);
  require_direction(key + ".fast_axis", panel.fast_axis);
  require_direction(key + ".slow_axis", panel.slow_axis);
  for (const std::size_t axis : {0U, 1U}) {
    require_within(key + ".pixel_size_mm", panel.pixel_size_mm[axis], 1e-6, 1e4);
    require_within(key + ".size", static_cast<double>(panel.size[axis]), 1, limits::panel_side);
  }
  panel.fast_axis = unit(panel.fast_axis);
  panel.slow_axis = unit(panel.slow_axis);
  if (std::abs(dot(panel.fast_axis, panel.slow_axis)) > 0.01) {
    refuse(key, ".fast_axis = ", panel.fast_axis, " and slow_axis = ", panel.slow_axis,
           ": make them perpendicular, to within 0.01");
  }
  if (dot(panel.origin_mm, panel.normal()) < 1e-6) {
    refuse(key, ".origin_mm = ", panel.origin_mm,
           ": the panel's plane holds the sample; move it along its normal");
  }
}

void validate(const Sensor& sensor) {
  require_within("detector.thickness_mm", sensor.thickness_mm, 0, 1e3);
  require_within("detector.layers", static_cast<double>(sensor.layers.value_or(1)), 1,
                 limits::layers);
  if (sensor.attenuation_length_mm) {
    require_within("detector.attenuation_length_mm", *sensor.attenuation_length_mm, 1e-9, 1e9);
  }
}

void validate(const PixelBox& box, const std::vector<Panel>& panels) {
  const auto inside = [](int begin, int end, std::int64_t size) {
    return 0 <= begin && begin <= end && end <= size;
  };
  const auto panel = static_cast<std::size_t>(box.panel);
  if (panel >= panels.size() || !inside(box.fast_begin, box.fast_end, panels[panel].size[0]) ||
      !inside(box.slow_begin, box.slow_end, panels[panel].size[1])) {
    refuse("detector.masked = [", box.panel, ", ", box.fast_begin, ", ", box.fast_end, ", ",
           box.slow_begin, ", ", box.slow_end,
           "]: give [panel, fast begin, fast end, slow begin, slow end] within a panel");
  }
}

/// The corners of the box round all panels, along the first one's axes.
std::vector<Vec3> outline_of(const std::vector<Panel>& panels) {
  const Mat3 axes{panels[0].fast_axis, panels[0].slow_axis, panels[0].normal()};
  Vec3 low = axes * panels[0].origin_mm;
  Vec3 high = low;
  for (const Panel& panel : panels) {
    for (const Vec3 corner : panel.corners_mm()) {
      const Vec3 point = axes * corner;
      low = {std::min(low.x, point.x), std::min(low.y, point.y), std::min(low.z, point.z)};
      high = {std::max(high.x, point.x), std::max(high.y, point.y), std::max(high.z, point.z)};
    }
  }
  std::vector<Vec3> corners;
  for (const double x : {low.x, high.x}) {
    for (const double y : {low.y, high.y}) {
      for (const double z : {low.z, high.z}) {
        corners.push_back(inverse(axes) * Vec3{x, y, z});
      }
    }
  }
  return corners;
}

} // namespace

Vec3 Panel::normal() const {
  const Vec3 either = unit(cross(fast_axis, slow_axis));
  return dot(either, origin_mm) < 0 ? -1.0 * either : either;
}

std::array<Vec3, 2> Panel::edges_mm() const {
  return {static_cast<double>(size[0]) * pixel_size_mm[0] * fast_axis,
          static_cast<double>(size[1]) * pixel_size_mm[1] * slow_axis};
}

std::array<Vec3, 4> Panel::corners_mm() const {
  const auto [fast, slow] = edges_mm();
  return {origin_mm, origin_mm + fast, origin_mm + slow, origin_mm + (fast + slow)};
}

Detector::Detector(std::vector<Panel> panels, Sensor sensor, std::vector<PixelBox> masked)
    : panels_(std::move(panels)), sensor_(sensor), masked_(std::move(masked)) {
  require_count("detector.panels", panels_.size(), 1, limits::panels);
  for (std::size_t i = 0; i < panels_.size(); ++i) {
    Panel& panel = panels_[i];
    normalise(panel, "detector.panels[" + std::to_string(i) + "]");
    first_pixels_.push_back(first_pixels_.back() + panel.size[0] * panel.size[1]);
    const double nearest = dot(panel.origin_mm, panel.normal());
    largest_solid_angle_ =
        std::max(largest_solid_angle_,
                 panel.pixel_size_mm[0] * panel.pixel_size_mm[1] / (nearest * nearest));
  }
  outline_ = outline_of(panels_);
  validate(sensor_);
  for (const PixelBox& box : masked_) {
    validate(box, panels_);
  }
}

double Detector::greatest_deflection(Vec3 beam, Vec3 shift_mm) const {
  double greatest = 0;
  for (const Vec3 corner : outline_) {
    // A cone narrower than a hemisphere is convex: it holds the panels if it holds their outline.
    if (dot(corner + shift_mm, beam) <= 0) {
      return 2;
    }
    greatest = std::max(greatest, norm(unit(corner + shift_mm) - beam));
  }
  return greatest;
}

std::int64_t Detector::enough_layers(double attenuation_length_mm) const {
  std::int64_t layers = 1;
  for (const Panel& panel : panels_) {
    double cosine = 1;
    for (const Vec3 corner : panel.corners_mm()) {
      cosine = std::min(cosine, dot(unit(corner), panel.normal()));
    }
    const double pixels_per_mm =
        std::sqrt(1 - cosine * cosine) / cosine / std::ranges::min(panel.pixel_size_mm);
    const double depth = attenuation_length_mm * cosine;
    const auto is_too_thick = [&](double layer_mm) {
      const double miss = layer_mm / 2 / std::tanh(layer_mm / 2 / depth) - depth;
      return std::max(layer_mm, miss / 0.05) * pixels_per_mm > 1;
    };
    while (sensor_.thickness_mm > 0 && layers < limits::picked_layers &&
           is_too_thick(sensor_.thickness_mm / static_cast<double>(layers))) {
      ++layers;
    }
  }
  return layers;
}

PixelAddress Detector::address(std::int64_t pixel) const {
  const auto panel = static_cast<std::size_t>(std::ranges::upper_bound(first_pixels_, pixel) -
                                              first_pixels_.begin() - 1);
  const std::int64_t within = pixel - first_pixels_[panel];
  const std::int64_t width = panels_[panel].size[0];
  return {static_cast<int>(panel), static_cast<int>(within / width),
          static_cast<int>(within % width)};
}

void Detector::require_pixels(std::span<const std::int64_t> pixels) const {
  require_count("pixels", pixels.size(), 0, limits::whitelist_pixels);
  for (std::size_t i = 0; i < pixels.size(); ++i) {
    if (pixels[i] < 0 || pixels[i] >= pixel_count()) {
      refuse("pixels[", i, "] = ", pixels[i], " is out of range: give indices from 0 to ",
             pixel_count() - 1);
    }
  }
}

} // namespace exabragg
