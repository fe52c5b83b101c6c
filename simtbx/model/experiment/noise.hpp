// The detector's response, by the keys of a job's [noise]. The steps come in their order.
#pragma once

#include "simtbx/model/experiment/parameters.hpp"
#include "simtbx/model/noise.hpp"

namespace exabragg::experiment {

template <>
inline constexpr auto names_of<PointSpread::Shape> =
    std::to_array<std::string_view>({"gauss", "fiber"});

/// With the defaults, counts are plain Poisson. simtbx/model/noise.hpp describes the steps.
struct NoiseParameters {
  std::int64_t seed = 0;
  double flicker = 0;
  double calibration = 0;
  std::optional<std::int64_t> calibration_seed{};
  std::optional<PointSpread::Shape> point_spread{};
  std::optional<double> point_spread_fwhm_px{};
  std::optional<std::int64_t> point_spread_radius_px{};
  double gain = 1;
  std::optional<double> offset{};
  double read_noise = 0;
  std::int64_t saturation = std::numeric_limits<std::int32_t>::max();
};

template <> struct Declaration<NoiseParameters> {
  static constexpr std::string_view table = "noise";
  static void each(auto& p, const auto& key) {
    key("seed", p.seed, Rule{seeds});
    key("flicker", p.flicker);
    key("calibration", p.calibration);
    key("calibration_seed", p.calibration_seed, Rule{seeds});
    key("point_spread", p.point_spread);
    key("point_spread_fwhm_px", p.point_spread_fwhm_px);
    key("point_spread_radius_px", p.point_spread_radius_px);
    key("gain", p.gain);
    key("offset", p.offset);
    key("read_noise", p.read_noise);
    key("saturation", p.saturation);
  }
};

class Noise {
public:
  /// Throws InputError.
  explicit Noise(const NoiseParameters& parameters);

  /// It keeps the offset, whether that was given or not.
  [[nodiscard]] const NoiseParameters& parameters() const { return parameters_; }
  [[nodiscard]] const exabragg::Noise& resolved() const { return resolved_; }
  /// Series with different seeds get independent noise. A seed of 0 changes nothing.
  [[nodiscard]] Noise in_series(std::int64_t seed) const;

  bool picked_offset = false; ///< Whether the offset follows the read noise.

private:
  NoiseParameters parameters_;
  exabragg::Noise resolved_;
};

} // namespace exabragg::experiment
