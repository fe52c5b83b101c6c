// The incident beam, by its energy or spectrum and its photons.
#pragma once

#include "simtbx/model/experiment/spectrum.hpp"
#include "simtbx/model/profile.hpp"
#include "simtbx/model/shot.hpp"

namespace exabragg::experiment {

inline constexpr int most_divergence_steps = 1000;

/// Give one of the first four, and one of `photons` and `fluence_per_m2`.
struct BeamParameters {
  std::optional<double> energy_eV{};
  std::optional<double> wavelength_A{};
  std::optional<Spectrum> spectrum{};                 ///< The continuous method fills its channels.
  std::optional<std::vector<double>> wavelengths_A{}; ///< Sharp lines.
  std::optional<std::vector<double>> weights{};       ///< Of those lines; equal by default.
  std::optional<double> photons{};                    ///< In one exposure; needs the size.
  std::optional<Pair<double>> spot_size_um{}; ///< Its width and height, or a Gaussian's FWHM.
  std::optional<double> fluence_per_m2{};
  Vec3 direction{0, 0, -1};
  std::optional<std::vector<Vec3>> directions{}; ///< One for each source.
  /// A Gaussian's full widths at half maximum, horizontal and vertical.
  std::optional<Pair<double>> divergence_mrad{};
  std::optional<Count> divergence_steps{}; ///< A number chooses the discrete method.
  double kahn_factor = usual_kahn_factor;
  std::optional<Vec3> polarization_axis{}; ///< x by default, or z for a beam along x.
  BeamProfile profile{};                   ///< A picture spans `spot_size_um`.
  std::optional<Pair<double>>
      aperture_um{}; ///< It cuts a Gaussian. The photons are those that pass.
  /// Whether each exposure is over before it does damage. By default, that of a SASE spectrum is.
  std::optional<bool> pulsed{};
};

template <> struct Declaration<BeamParameters> {
  static constexpr std::string_view table = "beam";
  static void each(auto& p, const auto& key) {
    key("energy_eV", p.energy_eV, Rule{.displaces = {"spectrum", "wavelengths_A", "weights"}});
    key("wavelength_A", p.wavelength_A,
        Rule{.range = limits::wavelength_A, .displaces = {"spectrum", "wavelengths_A", "weights"}});
    key("spectrum", p.spectrum, Rule{.displaces = {"wavelengths_A", "weights"}});
    key("wavelengths_A", p.wavelengths_A, Rule{.displaces = {"spectrum"}});
    key("weights", p.weights);
    key("photons", p.photons, Rule{.range = {{0, 1e30}}, .displaces = {"fluence_per_m2"}});
    key("spot_size_um", p.spot_size_um, Rule{.range = {{1e-4, 1e6}}, .varies = Varies::freely});
    key("fluence_per_m2", p.fluence_per_m2);
    key("direction", p.direction);
    key("directions", p.directions);
    key("divergence_mrad", p.divergence_mrad, Rule{.range = {{0, 500}}, .varies = Varies::freely});
    key("divergence_steps", p.divergence_steps, Rule{.range = {{2, most_divergence_steps}}});
    key("kahn_factor", p.kahn_factor);
    key("polarization_axis", p.polarization_axis);
    key("profile", p.profile);
    key("aperture_um", p.aperture_um, Rule{.range = {{1e-4, 1e6}}});
    key("pulsed", p.pulsed);
  }
};

class Beam {
public:
  /// Throws InputError.
  explicit Beam(BeamParameters parameters);

  /// They make the same beam again. It keeps a spectrum or wavelengths, and a fluence.
  [[nodiscard]] const BeamParameters& parameters() const { return parameters_; }
  /// The beam of a changed copy of parameters(), with this one's flags.
  [[nodiscard]] Beam with(BeamParameters changed) const;

  /// Its sources, without the divergence and the channels' widths.
  [[nodiscard]] const exabragg::Beam& lines() const { return lines_; }
  /// With those too: as distributions, or as a fan of directions that each have every line.
  [[nodiscard]] exabragg::Beam resolved(Method method) const;

  [[nodiscard]] double mean_energy_eV() const;
  /// `user` names the key that needs it, in the refusal of a beam without a size.
  [[nodiscard]] double area_m2(std::string_view user) const;
  [[nodiscard]] bool outruns_damage() const;
  /// Whether the continuous method takes its divergence.
  [[nodiscard]] bool is_integrable() const;
  [[nodiscard]] std::optional<std::int64_t> given_steps() const;
  /// The steps of the fan along each axis: those given, or else the fewest that are picked.
  [[nodiscard]] std::int64_t fan_steps() const;
  /// The directions in a fan of so many steps.
  [[nodiscard]] double fan_size(std::int64_t steps) const;

  bool counts_photons = false; ///< Whether it was given photons, so that a crystal needs a size.
  bool picked_axis = false;    ///< Whether its polarization follows its direction.

private:
  void require_room_for_fan() const;

  BeamParameters parameters_;
  exabragg::Beam lines_;
};

} // namespace exabragg::experiment
