// A detector with its sensor's material and the air before it, from panels or by name.
#pragma once

#include "simtbx/model/experiment/parameters.hpp"
#include "simtbx/model/shot.hpp"

#include <memory>

namespace exabragg::experiment {

struct DetectorParameters {
  std::vector<Panel> panels{};
  double thickness_mm = 0;               ///< With 0, every photon is counted at the front face.
  std::optional<std::string> material{}; ///< "Si", "CdTe" or "GaAs".
  std::optional<double> attenuation_length_mm{}; ///< In place of the material's, at every energy.
  Count layers{};                                ///< A number chooses the discrete method.
  std::vector<PixelBox> masked{};
  bool air_absorption = false; ///< Whether dry air fills the path from the sample to each pixel.
  /// Whether it sums energy, so that a photon below the beam's counts for less than one.
  bool integrating = false;
  /// A counter rejects fluorescence below it. By default it is half the beam's mean energy.
  std::optional<double> threshold_eV{};
};

/// One panel that faces the sample, for a beam along -z.
struct NamedDetectorParameters {
  /// Such as "Pilatus 6M", "Eiger 16M", "Jungfrau 4M" or "Rayonix MX340-HS"; or "square".
  std::string name{};
  double distance_mm = 0;
  std::optional<std::array<double, 2>> beam_centre_px{}; ///< Fast, slow; the middle by default.
  double two_theta_deg = 0;                 ///< Then swings it about +x, upwards if positive.
  std::optional<Pair<std::int64_t>> size{}; ///< For "square" only.
  std::optional<double> pixel_size_mm{};    ///< Likewise.
  std::optional<std::int64_t> binning{};    ///< For a Rayonix only; 2 by default.
};

/// Its panel, its sensor, and the gaps between its modules as masked boxes. Throws InputError.
DetectorParameters named_detector(const NamedDetectorParameters& parameters);

template <> struct Declaration<Panel> {
  static constexpr std::string_view table = "detector.panels";
  static void each(auto& p, const auto& key) {
    key("origin_mm", p.origin_mm);
    key("fast_axis", p.fast_axis);
    key("slow_axis", p.slow_axis);
    key("pixel_size_mm", p.pixel_size_mm, Rule{.one_for_all = true});
    key("size", p.size);
  }
};

template <> struct Declaration<DetectorParameters> {
  static constexpr std::string_view table = "detector";
  static void each(auto& p, const auto& key) {
    key("panels", p.panels);
    key("thickness_mm", p.thickness_mm);
    key("material", p.material);
    key("attenuation_length_mm", p.attenuation_length_mm);
    key("layers", p.layers, Rule{{{1, limits::layers}}});
    key("masked", p.masked);
    key("air_absorption", p.air_absorption);
    key("integrating", p.integrating);
    key("threshold_eV", p.threshold_eV, Rule{{{0, 1e7}}});
  }
};

template <> struct Declaration<NamedDetectorParameters> {
  static constexpr std::string_view table = "detector";
  static void each(auto& p, const auto& key) {
    key("name", p.name);
    key("distance_mm", p.distance_mm, Rule{{{1e-3, 1e7}}});
    key("beam_centre_px", p.beam_centre_px);
    key("two_theta_deg", p.two_theta_deg, Rule{{{-180, 180}}});
    key("size", p.size);
    key("pixel_size_mm", p.pixel_size_mm);
    key("binning", p.binning, Rule{{{1, 10}}});
  }
};

/// Copies share the panels and the mask.
class Detector {
public:
  /// Automatic layers are counted for `energy_eV`; a higher one needs no more. Throws InputError.
  explicit Detector(DetectorParameters parameters, double energy_eV = 7000);

  /// It keeps the material's formula, and a number of layers.
  [[nodiscard]] const DetectorParameters& parameters() const { return *parameters_; }
  /// What a Simulator takes. Each resolved shot brings the absorption at its own energies.
  [[nodiscard]] const exabragg::Detector& resolved() const { return *resolved_; }

  [[nodiscard]] std::int64_t layers() const { return parameters_->layers.given.value_or(1); }
  /// A thin sensor has no depth to sample, so its one layer is no number of samples.
  [[nodiscard]] bool has_given_layers() const;
  /// The sensor's material, if its absorption depends on the energy.
  [[nodiscard]] std::optional<std::string_view> absorbing_material() const;
  /// None for a thin sensor.
  [[nodiscard]] std::optional<double> attenuation_length_at(double energy_eV) const;
  /// The air's μ in 1/mm, which is 0 unless it absorbs.
  [[nodiscard]] double air_attenuation_at(double energy_eV) const;
  /// Of every panel.
  [[nodiscard]] std::span<const Vec3> corners_mm() const { return *corners_mm_; }
  [[nodiscard]] double farthest_mm() const { return farthest_mm_; }
  /// To any panel's plane.
  [[nodiscard]] double nearest_mm() const { return nearest_mm_; }
  /// Refuses a beam whose own photons would fall below the threshold.
  void require_counted(const exabragg::Beam& beam) const;

  bool picked_layers = false; ///< Whether their number was automatic.

private:
  std::shared_ptr<const DetectorParameters> parameters_;
  std::shared_ptr<const exabragg::Detector> resolved_;
  std::shared_ptr<const std::vector<Vec3>> corners_mm_;
  double farthest_mm_ = 0, nearest_mm_ = HUGE_VAL;
};

} // namespace exabragg::experiment
