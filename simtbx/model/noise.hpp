// The detector's response: how photons become counts. The members are in the order of the steps.
#pragma once

#include "simtbx/model/pixel_flaws.hpp"
#include "simtbx/model/timing.hpp"

#include <cstdint>
#include <limits>
#include <optional>
#include <span>

namespace exabragg {

/// The count of a masked pixel. No other count is negative.
inline constexpr std::int32_t masked_count = -1;

/// No standard normal number of the noise lies beyond this.
inline constexpr double normal_reach = 7;

struct PointSpread {
  enum class Shape : std::uint8_t { gauss, fiber };

  Shape shape = Shape::gauss;
  double fwhm_px = 1;
  /// How far it reaches along each axis. The shares within that square are scaled to sum to 1.
  std::optional<std::int64_t> radius_px{};

  /// radius_px or, without it, one that suits the shape and width.
  [[nodiscard]] int radius() const;
  bool operator==(const PointSpread&) const = default;
};

/// With the defaults, counts are plain Poisson.
struct Noise {
  std::int64_t seed = 0;
  DeadTime dead_time{};
  FlawPattern flaws{};
  float correlated_calibration = 0; ///< The relative r.m.s. of the pattern's smooth map.
  float hot_photons = 0;            ///< What each of its hot pixels adds to a frame, on average.
  double flicker = 0;               ///< The relative r.m.s. error of each pixel's photons.
  double calibration = 0; ///< The relative r.m.s. error of each pixel's gain, in every image.
  std::int64_t calibration_seed = 0;
  std::optional<PointSpread> point_spread{};
  double gain = 1; ///< Counts for a photon.
  /// In counts. Without one, it is high enough that read noise takes no count below 0.
  std::optional<double> offset{};
  double read_noise = 0; ///< R.m.s., in counts.
  /// The count of a pixel that reaches it or would pass it.
  std::int64_t saturation = std::numeric_limits<std::int32_t>::max();
  /// With it nothing is counted, and only the point spread applies. A pixel is then 1 if it is not
  /// masked and expects so many photons, and otherwise 0.
  std::optional<double> threshold{};

  /// The offset, whether it was given or not.
  [[nodiscard]] double pedestal() const;
  /// Whether any step comes before the flicker.
  [[nodiscard]] EXABRAGG_INLINE bool has_flaws() const {
    return dead_time.share > 0 || flaws.smooth_px > 0 || flaws.hot_fraction > 0;
  }
  bool operator==(const Noise&) const = default;
};

/// Throws InputError.
void validate(const Noise& noise);
void validate_shot_number(std::int64_t number);
/// Refuses any but `count` finite values that are not negative.
void validate_photons(std::span<const double> photons, std::size_t count);

} // namespace exabragg
