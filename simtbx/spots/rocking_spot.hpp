// Follows a divided spot through its step of the scan, for what changes within a frame. About the
// part of the step that the spot is in, its distance from Ewald's sphere and its place are taken as
// linear in the angle and the wavenumber.
#pragma once

#include "simtbx/spots/divider.hpp"
#include "simtbx/spots/patches.hpp"
#include "simtbx/spots/transit.hpp"

namespace exabragg::spots {

class RockingSpot {
public:
  /// Gives the photons of a spot that has landings their flicker, and sets `transit` if the
  /// detector has a dead time.
  static EXABRAGG_CALLED void follow(const ExposedPanel& exposed, const Pairing& pairing,
                                     Division& division, Transit& transit) {
    // A member that another refers to would keep a GPU from holding any in registers.
    const physics::Reflection<double> reflection = division.reflection(pairing);
    const RockingSpot spot(exposed, pairing, division, reflection);
    if (exposed.exposure.timing.flickers) {
      division.photons *= spot.flicker();
    }
    if (exposed.exposure.timing.dead.share > 0) {
      transit = spot.transit();
    }
  }

private:
  EXABRAGG_INLINE RockingSpot(const ExposedPanel& exposed, const Pairing& pairing,
                              const Division& division,
                              const physics::Reflection<double>& reflection)
      : exposed_(exposed), pairing_(pairing), division_(division),
        k_(0.5 * (division.k.low + division.k.high)),
        middle_((division.scan_segments.first + 0.5 * division.scan_segments.count) /
                division.scan_rule.segments),
        photon_(pairing.setting, reflection, k_, (middle_ - 0.5) * pairing.scan_step, {}, 1),
        excess_(photon_.excess_derivatives()) {
    const Lattice& lattice = exposed.scene.lattices[pairing.lattice];
    const int rotations = exposed.scene.blurs[lattice.blur].rotations;
    step_ = (pairing.orientation - lattice.orientations.first) / rotations;
    steps_ = lattice.orientations.count / rotations;
    middle_ = exposed.exposure.continuum.stride < 0 ? 1 - middle_ : middle_;
  }

  /// The mean of the beam's brightness under the rocking curve.
  [[nodiscard]] EXABRAGG_INLINE double flicker() const {
    using physics::greater, physics::lesser;
    const Flicker& factors = exposed_.exposure.timing.flicker;
    const double variance = physics::covariance({}, excess_, excess_);
    const double per_step = excess_.angle * exposed_.exposure.continuum.stride;
    const int first = step_ * flicker_slices / steps_;
    const int last = ((step_ + 1) * flicker_slices - 1) / steps_;
    const float slice = static_cast<float>(steps_) / flicker_slices;
    double all = 0;
    double lit = 0;
    for (int number = 0; number < division_.spectra && first < last; ++number) {
      const SpectrumPart part = spectrum_part(exposed_.scene, division_, number);
      if (part.intensity == 0) {
        continue;
      }
      const double per_deviation =
          physics::inverse_root(std::fma(part.k.variance, physics::square(excess_.k), variance));
      const double sense = per_step < 0 ? -per_deviation : per_deviation;
      const auto miss =
          static_cast<float>(sense * (photon_.excess + (part.k.mean - k_) * excess_.k));
      // Beside the axis a spot hardly moves, and the probabilities would be lost in rounding.
      const float speed = greater(static_cast<float>(sense * per_step), 0.01F);
      const auto miss_at = [&](int edge) {
        const float within = static_cast<float>(edge) * slice - static_cast<float>(step_);
        return std::fma(speed, lesser(greater(within, 0.0F), 1.0F) - static_cast<float>(middle_),
                        miss);
      };
      float own = 0;
      float own_lit = 0;
      for (int i = first; i <= last; ++i) {
        const float share = greater(physics::normal_between(miss_at(i), miss_at(i + 1)), 0.0F);
        own += share;
        own_lit = std::fma(share, static_cast<float>(factors[i]), own_lit);
      }
      all = std::fma(part.intensity * part.share, double{own}, all);
      lit = std::fma(part.intensity * part.share, double{own_lit}, lit);
    }
    return all > 0 ? lit / all : factors[first];
  }

  /// Gives the shift of the spot in (ε, x, y).
  EXABRAGG_INLINE Vec3 add_footprint(Covariance& covariance) const {
    const Scene& scene = exposed_.scene;
    const int number = scene.blurs[scene.lattices[pairing_.lattice].blur].specimen;
    if (number < 0) {
      return {};
    }
    const Specimen& specimen = scene.specimens[number];
    const std::array<Vec3f, 2> shifts = shifts_of(exposed_.panel, photon_.direction.as<float>());
    for (int axis = 0; axis < 3; ++axis) {
      covariance = covariance.with({0, shifts[0][axis], shifts[1][axis]},
                                   physics::square(specimen.deviations_um[axis]));
    }
    return {0, dot(shifts[0], specimen.middle_um), dot(shifts[1], specimen.middle_um)};
  }

  /// The spectrum of the spot's band, the footprint, the sensor's depth and the pixel each count as
  /// one Gaussian.
  [[nodiscard]] EXABRAGG_INLINE Transit transit() const {
    using physics::covariance, physics::greater, physics::inverse_root;
    const Scene& scene = exposed_.scene;
    const Slice channels = scene.bands[pairing_.band].channels;
    Vec3 sums{1e-300, 0, 0};
    for (int channel = channels.first; channel < channels.end(); ++channel) {
      const auto [mean, variance] = moments_of(scene.edges[channel]);
      sums = multiply_add(scene.channels[channel].weight,
                          Vec3{1, mean - k_, physics::square(mean - k_) + variance}, sums);
    }
    const double shift = sums.y / sums.x;
    const physics::Prior<double> prior{
        {k_, greater(sums.z / sums.x - shift * shift, 0.0)}, {}, {}, 0, 0};
    const physics::Setting& setting = pairing_.setting;
    const double secant = physics::reciprocal(photon_.cos_incidence);
    const auto x = photon_.place(setting.to_x, setting.origin_x, secant);
    const auto y = photon_.place(setting.to_y, setting.origin_y, secant);
    const physics::Derivatives<double>& dx = x.derivatives;
    const physics::Derivatives<double>& dy = y.derivatives;
    const double depth2 =
        physics::square(division_.depth_mm) /
        (12 + physics::square(division_.depth_mm * pairing_.attenuation_per_mm * secant));
    Covariance blurred = Covariance{
        {covariance(prior, excess_, excess_), covariance(prior, dx, dx) + 1 / 12.,
         covariance(prior, dy, dy) + 1 / 12.},
        {covariance(prior, excess_, dx), covariance(prior, excess_, dy),
         covariance(prior, dx,
                    dy)}}.with({0, x.per_depth_mm, y.per_depth_mm}, depth2);
    const Vec3 middle = Vec3{0, x.at, y.at} + add_footprint(blurred);
    const auto [diagonal, across] = blurred;

    // Cholesky's factor of that covariance turns (ε, x, y) into independent deviations.
    const double per_e = inverse_root(diagonal.x);
    const double xe = across.x * per_e;
    const double ye = across.y * per_e;
    const double per_x = inverse_root(greater(diagonal.y - xe * xe, 1 / 12.));
    const double yx = (across.z - xe * ye) * per_x;
    const double per_y = inverse_root(greater(diagonal.z - ye * ye - yx * yx, 1 / 12.));
    const auto deviations = [&](Vec3 v) {
      const double e = per_e * v.x;
      const double along = per_x * (v.y - xe * e);
      return Vec3{e, along, per_y * (v.z - ye * e - yx * along)}.as<float>();
    };
    const double width = exposed_.exposure.continuum.stride * steps_;
    const double intensity = scene.amplitudes.intensity(
        division_.row, scene.channels[channels.first].table,
        scene.dispersion.data() + std::int64_t{channels.first} * scene.amplitudes.group_count);
    const double peak = division_.photons * intensity * sums.x * per_e * per_x * per_y;
    const auto time_of = [&](double steps) { return static_cast<float>(steps / steps_); };
    return {time_of(step_ + middle_),
            static_cast<float>(middle.y),
            static_cast<float>(middle.z),
            deviations({photon_.excess + shift * excess_.k, shift * dx.k, shift * dy.k}),
            deviations(width * Vec3{excess_.angle, dx.angle, dy.angle}),
            deviations({0, -1, 0}),
            deviations({0, 0, -1}),
            static_cast<float>(std::log(peak + 1e-300)),
            time_of(step_),
            time_of(step_ + 1)};
  }

  const ExposedPanel& exposed_;
  const Pairing& pairing_;
  const Division& division_;
  double k_;
  double middle_; ///< The time about which it is linear, from 0 to 1 over the step.
  physics::Photon<double> photon_;
  physics::Derivatives<double> excess_;
  int step_ = 0, steps_ = 1;
};

} // namespace exabragg::spots
