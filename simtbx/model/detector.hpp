// Flat panels in dxtbx's laboratory frame: the sample is at 0 and lengths are in mm.
#pragma once

#include "simtbx/model/linear.hpp"

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace exabragg {

struct Panel {
  Vec3 origin_mm{}; ///< The outer corner of pixel (0, 0).
  Vec3 fast_axis{};
  Vec3 slow_axis{};
  std::array<double, 2> pixel_size_mm{}; ///< fast, slow
  std::array<std::int64_t, 2> size{};    ///< fast, slow

  /// The unit normal that points away from the sample.
  [[nodiscard]] Vec3 normal() const;
  /// Its whole length along the fast axis, and along the slow one. The axes must be normalised.
  [[nodiscard]] std::array<Vec3, 2> edges_mm() const;
  [[nodiscard]] std::array<Vec3, 4> corners_mm() const;
};

/// The absorbing layer behind every panel. Without a thickness every photon is counted.
struct Sensor {
  double thickness_mm = 0;
  std::optional<double> attenuation_length_mm{}; ///< If absent, each shot gives it.
  /// The depths that the discrete method samples. Without a number, enough are picked.
  std::optional<std::int64_t> layers{};
};

/// A half-open rectangle of pixels on one panel.
struct PixelBox {
  int panel;
  int fast_begin, fast_end;
  int slow_begin, slow_end;
};

struct PixelAddress {
  int panel, slow, fast;
};

/// Pixels are numbered panel by panel, then along slow, then along fast.
class Detector {
public:
  /// Normalises the axes. `masked` marks gaps and bad pixels. Throws InputError.
  explicit Detector(std::vector<Panel> panels, Sensor sensor = {},
                    std::vector<PixelBox> masked = {});

  [[nodiscard]] const std::vector<Panel>& panels() const { return panels_; }
  [[nodiscard]] const Sensor& sensor() const { return sensor_; }
  [[nodiscard]] const std::vector<PixelBox>& masked() const { return masked_; }
  [[nodiscard]] std::int64_t pixel_count() const { return first_pixels_.back(); }
  [[nodiscard]] std::int64_t first_pixel(std::size_t panel) const { return first_pixels_[panel]; }
  /// A bound on any pixel's solid angle.
  [[nodiscard]] double largest_solid_angle() const { return largest_solid_angle_; }
  /// A bound on |d - `beam`| over the directions d to the panels, once they are shifted.
  [[nodiscard]] double greatest_deflection(Vec3 beam, Vec3 shift_mm) const;
  /// The layers that give the most oblique ray an unbroken streak with the right centroid. They lie
  /// at most one pixel apart across the face, and counting each one's photons at its middle moves
  /// their centroid by at most 0.05 pixel.
  [[nodiscard]] std::int64_t enough_layers(double attenuation_length_mm) const;
  [[nodiscard]] PixelAddress address(std::int64_t pixel) const;
  /// Refuses a list that is too long or names a pixel which the detector does not have.
  void require_pixels(std::span<const std::int64_t> pixels) const;

private:
  std::vector<Panel> panels_;
  Sensor sensor_;
  std::vector<PixelBox> masked_;
  std::vector<std::int64_t> first_pixels_{0};
  double largest_solid_angle_ = 0;
  std::vector<Vec3> outline_; ///< Points whose convex hull holds every panel.
};

} // namespace exabragg
