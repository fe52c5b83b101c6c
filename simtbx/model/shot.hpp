// Everything that may change from one image to the next.
#pragma once

#include "simtbx/model/background.hpp"
#include "simtbx/model/beam.hpp"
#include "simtbx/model/crystal.hpp"
#include "simtbx/model/detector.hpp"
#include "simtbx/model/noise.hpp"
#include "simtbx/model/structure_factors.hpp"

namespace exabragg {

/// A right-handed rotation during the exposure. The discrete method samples the middle of each
/// step.
struct Scan {
  Vec3 axis{1, 0, 0};
  double start_deg = 0;
  double width_deg = 0;
  std::optional<std::int64_t> steps{}; ///< Without a number, enough are picked.

  [[nodiscard]] std::int64_t step_count() const { return steps.value_or(1); }
  [[nodiscard]] Mat3 rotation_at(std::int64_t step) const;
};

/// An opaque disc across the beam, on an arm that runs outwards from its centre.
struct Beamstop {
  Vec3 position_mm{}; ///< The disc's centre; it faces the sample.
  double radius_mm = 0;
  double arm_width_mm = 0;
  Vec3 arm_direction{0, -1, 0};
  /// The shadow fades over this width, and is half as deep at the outline itself.
  double edge_width_mm = 0;
};

/// How an image is integrated over the pixel, the sensor, the scan, the mosaic and the beam.
enum class Method : std::uint8_t {
  discrete,  ///< It sums the samples that the shot counts or lists.
  continuous ///< It gives the limit of that sum, for the Gaussian shape. It takes no counts.
};

/// The sources from the shortest wavelength up to, but without, the longest. The sensor and the air
/// absorb their photons alike.
struct EnergyBand {
  double shortest_A = 0, longest_A = 0;
  std::optional<double> attenuation_length_mm{};
  double air_attenuation_per_mm = 0;
  bool is_background = false; ///< Whether it lights the backgrounds, in place of the lattices.
  double energy_eV = 0;       ///< Its mean.
  double compton_slope = 0;   ///< In place of the shot's.
};

struct Shot {
  Beam beam{};
  std::vector<Crystal> lattices{};
  std::vector<Background> backgrounds{};
  Scan scan{};
  /// Sub-pixels along each axis. Without a number, enough are picked.
  std::optional<std::int64_t> oversample{};
  std::optional<double> d_min_A{};
  std::optional<double> attenuation_length_mm{}; ///< In place of the sensor's own.
  Vec3 detector_shift_mm{};                      ///< Moves every panel.
  std::optional<Beamstop> beamstop{};
  std::optional<Noise> noise{}; ///< With it the result is counts, not photons.
  /// Shots with different numbers have independent noise. Without one, so have different shots.
  std::optional<std::int64_t> number{};
  /// The μ of the gas between the sample and the panels. With 0 it absorbs nothing.
  double air_attenuation_per_mm = 0;
  /// Without one, the method is continuous, unless a count, a shape or its bound call for the
  /// discrete one.
  std::optional<Method> method{};
  std::optional<std::int64_t> layers{}; ///< In place of the sensor's own.
  /// For a beam so wide that its photons are absorbed differently. If there are any, the image is
  /// the sum of theirs. A fit takes the shot's own absorption instead.
  std::vector<EnergyBand> bands{};
  Inelastic inelastic{}; ///< It comes and goes with the backgrounds.
  /// The beam's brightness during a scan, with a mean of 1. Spots take the factors under their
  /// rocking curves.
  std::optional<Flicker> flicker{};
  /// For the discrete method: it renders no spots, and takes each layer of the sensor at the mean
  /// depth of its photons.
  bool halos_alone = false;
};

/// What one band of a shot renders, or nothing if it has no photons.
std::optional<Shot> part_in(const Shot& shot, const EnergyBand& band);

/// Throws InputError.
void validate(const Scan& scan);
void validate(const Beamstop& beamstop);
/// Checks each part, and that the parts fit together. `amplitudes` is null if there are none.
void validate(const Shot& shot, const Detector& detector, const StructureFactors* amplitudes);

namespace detail {
/// These check only what decides where spots fall.
void validate_geometry(const Shot& shot);
void validate_shift(const Shot& shot, const Detector& detector);
} // namespace detail

} // namespace exabragg
