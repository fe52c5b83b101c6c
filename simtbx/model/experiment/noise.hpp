// The detector's response, by the keys of a job's [noise]. The steps come in their order.
#pragma once

#include "simtbx/model/experiment/parameters.hpp"
#include "simtbx/model/noise.hpp"

namespace exabragg::experiment {

template <>
inline constexpr auto names_of<PointSpread::Shape> =
    std::to_array<std::string_view>({"gauss", "fiber"});

/// A set of values for the errors that do not average out.
enum class Errors : std::uint8_t { beamline };
template <> inline constexpr auto names_of<Errors> = std::to_array<std::string_view>({"beamline"});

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

  std::optional<Errors> errors{}; ///< It gives those of the following that are left out.
  std::optional<double> exposure_s{};
  std::optional<double> beam_flicker{};     ///< The relative r.m.s. of the photons in one second.
  std::optional<double> shutter_jitter_s{}; ///< The r.m.s. of each end of a frame.
  std::optional<double> dead_time_s{};
  std::optional<bool> paralysable{}, rate_correction{}; ///< Both are true by default.
  std::optional<double> correlated_calibration{};
  std::optional<double> correlated_calibration_px{}; ///< 10 by default.
  std::optional<double> hot_pixel_fraction{};
  std::optional<double> hot_pixel_photons_per_s{}; ///< 10,000 by default.
};

template <> struct Declaration<NoiseParameters> {
  static constexpr std::string_view table = "noise";
  static void each(auto& p, const auto& key) {
    using enum Varies;
    constexpr double most_counts = std::numeric_limits<std::int32_t>::max();
    key("seed", p.seed, Rule{seeds});
    key("flicker", p.flicker, Rule{{{0, 1}}, freely});
    key("calibration", p.calibration, Rule{{{0, 1}}, freely});
    key("calibration_seed", p.calibration_seed, Rule{seeds, freely});
    key("point_spread", p.point_spread);
    key("point_spread_fwhm_px", p.point_spread_fwhm_px, Rule{{{1e-3, 100}}, freely});
    key("point_spread_radius_px", p.point_spread_radius_px);
    key("gain", p.gain, Rule{{{1e-6, 1e9}}, freely});
    key("offset", p.offset, Rule{{{0, most_counts}}, freely});
    key("read_noise", p.read_noise, Rule{{{0, 1e9}}, freely});
    key("saturation", p.saturation, Rule{{{1, most_counts}}, freely});
    key("errors", p.errors);
    key("exposure_s", p.exposure_s, Rule{{{1e-15, 1e7}}});
    key("beam_flicker", p.beam_flicker, Rule{{{0, 1}}});
    key("shutter_jitter_s", p.shutter_jitter_s, Rule{{{0, 1e7}}});
    key("dead_time_s", p.dead_time_s, Rule{{{0, 1}}, freely});
    key("paralysable", p.paralysable);
    key("rate_correction", p.rate_correction);
    key("correlated_calibration", p.correlated_calibration, Rule{{{0, 1}}, freely});
    key("correlated_calibration_px", p.correlated_calibration_px, Rule{{{1, limits::panel_side}}});
    key("hot_pixel_fraction", p.hot_pixel_fraction, Rule{{{0, 1}}, freely});
    key("hot_pixel_photons_per_s", p.hot_pixel_photons_per_s, Rule{{{0, 1e15}}, freely});
  }
};

class Noise {
public:
  /// Throws InputError.
  explicit Noise(const NoiseParameters& parameters);

  /// It keeps the offset, whether that was given or not.
  [[nodiscard]] const NoiseParameters& parameters() const { return parameters_; }
  /// With every value that is in use, and no set of errors. They make the same noise.
  [[nodiscard]] const NoiseParameters& in_full() const { return in_full_; }
  /// The detector's part. experiment/exposure.hpp has that of the beam and the shutter.
  [[nodiscard]] const exabragg::Noise& resolved() const { return resolved_; }
  /// The noise of a changed copy of in_full(), as a shot of a series draws it. Its warning is the
  /// same for all shots, and is left out if this noise gave one.
  [[nodiscard]] Noise with(const NoiseParameters& changed) const;
  /// Series with different seeds get independent noise. A seed of 0 changes nothing.
  [[nodiscard]] Noise in_series(std::int64_t seed) const;

  bool picked_offset = false; ///< Whether the offset follows the read noise.

private:
  struct Quietly {};
  Noise(const NoiseParameters& parameters, Quietly /*tag*/);
  [[nodiscard]] bool clips_dark_pixels() const;

  NoiseParameters parameters_, in_full_;
  exabragg::Noise resolved_;
};

} // namespace exabragg::experiment
