// Photons by energy: measured, Gaussian, or the spikes of a free-electron laser.
#pragma once

#include "simtbx/model/experiment/parameters.hpp"

namespace exabragg::experiment {

inline constexpr limits::Range energies_eV{12.4, 1.2e7};

/// Refuses an energy outside that range, and says so if it seems to be in keV.
double checked_energy(std::string_view key, double energy_eV);

struct SpectrumParameters {
  std::vector<double> energies_eV{}; ///< The centre of each channel, in any order.
  std::vector<double> weights{};     ///< The photons in each channel.
};

/// Unless both `channels` and `channel_width_eV` are given, the channels span three bandwidths. By
/// default there are 31.
struct GaussianParameters {
  double energy_eV = 0;
  double bandwidth_eV = 0; ///< The full width at half maximum.
  std::optional<std::int64_t> channels{};
  std::optional<double> channel_width_eV{};
};

/// One pulse of a free-electron laser: random spikes whose mean is that Gaussian.
struct SaseParameters {
  double energy_eV = 0;
  double bandwidth_eV = 0;
  std::optional<std::int64_t> channels{};
  std::optional<double> channel_width_eV{};
  double spike_width_eV = 0.5; ///< The full width at half maximum of their autocorrelation.
  std::int64_t seed = 0;
};

/// With one of the first two, the channels cover the whole spectrum. With both they are a window.
struct RebinningParameters {
  std::optional<double> channel_width_eV{};
  std::optional<std::int64_t> channels{};
  std::optional<double> energy_eV{}; ///< Their middle; for a window, by default the mean energy.
};

/// A channel reaches halfway to its neighbours. All that makes a spectrum throws InputError.
class Spectrum {
public:
  explicit Spectrum(SpectrumParameters parameters);
  static Spectrum gaussian(const GaussianParameters& parameters);
  static Spectrum sase(const SaseParameters& parameters);

  [[nodiscard]] const SpectrumParameters& parameters() const { return parameters_; }
  /// The same photons in even channels.
  [[nodiscard]] Spectrum rebinned(const RebinningParameters& grid) const;
  /// The same photons, with each channel cut into equal parts.
  [[nodiscard]] Spectrum divided(std::int64_t parts) const;
  /// The same channels, moved so that they have this mean energy.
  [[nodiscard]] Spectrum centred_on(double energy_eV) const;
  /// Each channel's lowest and highest energy. A lone energy is a line, and has none.
  [[nodiscard]] std::vector<std::array<double, 2>> bounds_eV() const;

  /// Whether nobody gave the number of channels, so that the discrete method may divide them.
  bool picked_channels = false;
  bool is_pulse = false; ///< Whether it was drawn as a free-electron laser's.

private:
  SpectrumParameters parameters_;
};

/// The weighted mean. Without weights they are equal.
double mean_of(std::span<const double> values, std::span<const double> weights);

template <> struct Declaration<SpectrumParameters> {
  static constexpr std::string_view table = "beam.spectrum";
  static void each(auto& p, const auto& key) {
    key("energies_eV", p.energies_eV);
    key("weights", p.weights);
  }
};

template <> struct Declaration<GaussianParameters> {
  static constexpr std::string_view table = "beam.spectrum";
  static void each(auto& p, const auto& key) {
    key("energy_eV", p.energy_eV);
    key("bandwidth_eV", p.bandwidth_eV);
    key("channels", p.channels);
    key("channel_width_eV", p.channel_width_eV);
  }
};

template <> struct Declaration<SaseParameters> {
  static constexpr std::string_view table = "beam.spectrum";
  static void each(auto& p, const auto& key) {
    Declaration<GaussianParameters>::each(p, key);
    key("spike_width_eV", p.spike_width_eV);
    key("seed", p.seed, Rule{seeds});
  }
};

template <> struct Declaration<RebinningParameters> {
  static constexpr std::string_view table = "beam.spectrum";
  static void each(auto& p, const auto& key) {
    key("channel_width_eV", p.channel_width_eV);
    key("channels", p.channels);
    key("energy_eV", p.energy_eV);
  }
};

} // namespace exabragg::experiment
