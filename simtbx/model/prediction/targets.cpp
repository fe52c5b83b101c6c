#include "simtbx/model/prediction/targets.hpp"

#include <algorithm>

namespace exabragg::detail {
namespace {

/// A bound on the chord of an angle, from its sine.
double chord_of(double sine) { return sine < 1 ? sine * (1 + sine * sine / 2) : 2; }

} // namespace

Targets::Targets(const Detector& detector, Vec3 shift_mm, Vec3 source_mm)
    : thickness_mm_(detector.sensor().thickness_mm), source_mm_(source_mm) {
  for (const Panel& panel : detector.panels()) {
    const Mat3 steps{panel.pixel_size_mm[0] * panel.fast_axis,
                     panel.pixel_size_mm[1] * panel.slow_axis, panel.normal()};
    const Mat3 duals = transpose(inverse(steps));
    const Vec3 origin = panel.origin_mm + shift_mm;
    const auto width = static_cast<double>(panel.size[0]);
    const auto height = static_cast<double>(panel.size[1]);
    const double distance = dot(origin, steps.z);
    faces_.push_back({steps.z,
                      distance,
                      {Axis{duals.x, dot(duals.x, origin), width},
                       Axis{duals.y, dot(duals.y, origin), height}}});

    std::array<Vec3, 8> corners{};
    Vec3 sum{};
    for (std::size_t i = 0; i < corners.size(); ++i) {
      const Vec3 place = Vector<std::size_t>{i & 1U, i >> 1U & 1U, i >> 2U}.as<double>();
      corners[i] = unit(origin + diagonal(Vec3{width, height, thickness_mm_}) * place * steps);
      sum = sum + corners[i];
    }
    Outline outline{unit(sum), 0};
    for (const Vec3 corner : corners) {
      // Only a cone that is narrower than a hemisphere holds all that lies between the corners.
      const bool convex = dot(corner, outline.axis) > 0;
      outline.chord = std::max(outline.chord, convex ? norm(corner - outline.axis) : 2);
    }
    outline.chord += chord_of(std::max({source_mm.x, source_mm.y, source_mm.z}) / distance);
    outlines_.push_back(outline);
  }
}

double Targets::greatest_deflection(Vec3 beam) const {
  const auto angle_of = [](double chord) { return 2 * std::asin(std::min(chord / 2, 1.0)); };
  double widest = 0;
  for (const Outline& outline : outlines_) {
    widest = std::max(widest, angle_of(norm(outline.axis - beam)) + angle_of(outline.chord));
  }
  return 2 * std::sin(std::min(widest, pi) / 2);
}

void Targets::add_boxes(std::vector<PixelBox>& boxes, std::span<const Cone> cones) const {
  const Vec3 leader = cones.front().axis;
  double apart2 = 0;
  double sine = 0;
  for (const Cone& cone : cones) {
    apart2 = std::max(apart2, norm2(cone.axis - leader));
    sine = std::max(sine, cone.sine);
  }
  const double chord = std::sqrt(apart2) + chord_of(sine) + 1e-9;
  for (std::size_t panel = 0; panel < outlines_.size(); ++panel) {
    const double reach = chord + outlines_[panel].chord;
    if (norm2(outlines_[panel].axis - leader) > reach * reach) {
      continue;
    }
    const Face& face = faces_[panel];
    const auto [fast_begin, fast_end] = pixels_along(face, face.axes[0], cones);
    const auto [slow_begin, slow_end] = pixels_along(face, face.axes[1], cones);
    if (fast_begin < fast_end && slow_begin < slow_end) {
      boxes.push_back({static_cast<int>(panel), fast_begin, fast_end, slow_begin, slow_end});
    }
  }
}

std::array<int, 2> Targets::pixels_along(const Face& face, const Axis& axis,
                                         std::span<const Cone> cones) const {
  // A ray's slope u is in pixels along the axis per mm along the normal. It is least and greatest
  // where the plane (dual - u normal) · d = 0 touches the cone.
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  const double dual2 = norm2(axis.dual);
  for (const Cone& cone : cones) {
    const double ahead = dot(cone.axis, face.normal);
    if (ahead <= cone.sine + 1e-9) {
      return {0, static_cast<int>(axis.size)};
    }
    const double aside = dot(cone.axis, axis.dual);
    const double leading = ahead * ahead - cone.sine * cone.sine;
    const double half = cone.sine * std::sqrt(aside * aside + leading * dual2);
    const double scale = 1 / leading;
    low = std::min(low, (aside * ahead - half) * scale);
    high = std::max(high, (aside * ahead + half) * scale);
  }
  const auto by_source = [&](double slope) {
    return norm(diagonal(source_mm_) * multiply_add(-slope, face.normal, axis.dual));
  };
  const double margin = std::max(by_source(low), by_source(high));
  const double begin = low * face.distance_mm + std::min(low, 0.0) * thickness_mm_ - margin;
  const double end = high * face.distance_mm + std::max(high, 0.0) * thickness_mm_ + margin;
  return {static_cast<int>(std::clamp(std::floor(begin - axis.origin), 0.0, axis.size)),
          static_cast<int>(std::clamp(std::ceil(end - axis.origin), 0.0, axis.size))};
}

} // namespace exabragg::detail
