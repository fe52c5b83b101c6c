// The patches of one known reflection of a still, in plain numbers or with their slopes by each of
// the Variables. They are those of the continuous method, but a spot that misses Ewald's sphere is
// followed further, since the pixels may show that it is there.
#pragma once

#include "simtbx/fit/dual.hpp"
#include "simtbx/physics/rocking.hpp"
#include "simtbx/refine/scratch.hpp"

#include <cstddef>

namespace exabragg::refine {

using Dual = fit::DualOf<(variable_count + device::lanes - 1) / device::lanes, float>;

/// The variable whose slope a thread keeps at `place` in a Dual. It may be beyond the last.
EXABRAGG_INLINE int variable_at(const Worker& worker, int place) {
  return place / device::lanes_per_thread * device::lanes +
         worker.lane(place % device::lanes_per_thread);
}

/// The number of the first variable of each member of Variables.
namespace first {
#define EXABRAGG_FIRST(member) inline constexpr int member = offsetof(Variables, member) / 8
EXABRAGG_FIRST(reciprocal_cell);
EXABRAGG_FIRST(log_domain_size_A);
EXABRAGG_FIRST(log_mosaic_spread_deg);
EXABRAGG_FIRST(log_scale);
EXABRAGG_FIRST(b_factor_A2);
EXABRAGG_FIRST(log_energy_factor);
EXABRAGG_FIRST(log_bandwidth);
EXABRAGG_FIRST(log_divergence_mrad);
EXABRAGG_FIRST(log_illuminated_fwhm_um);
EXABRAGG_FIRST(shift_mm);
EXABRAGG_FIRST(turn);
#undef EXABRAGG_FIRST
} // namespace first

/// Gives numbers their slopes. In plain numbers, it leaves them as they are.
template <class T> struct Seeds {
  const Worker& worker;

  /// `value`, with these slopes by the three variables from `variable` on.
  [[nodiscard]] EXABRAGG_INLINE T of(double value, int variable, Vec3 slopes) const {
    if constexpr (std::is_same_v<T, double>) {
      return value;
    } else {
      const Vector<float> given = slopes.as<float>();
      Dual::Slopes all;
      Dual::each_slope([&](int place) {
        const int which = variable_at(worker, place) - variable;
        all[place] =
            (which == 0 ? given.x : 0) + (which == 1 ? given.y : 0) + (which == 2 ? given.z : 0);
      });
      return T(value, all);
    }
  }
  /// `value`, which is proportional to exp(`power` × the variable).
  [[nodiscard]] EXABRAGG_INLINE T growing(double value, int variable, double power = 1) const {
    return of(value, variable, {power * value, 0, 0});
  }
  [[nodiscard]] EXABRAGG_INLINE Vector<T> growing(Vec3 v, int variable, double power = 1) const {
    return growing(1, variable, power) * v.as<T>();
  }
  [[nodiscard]] EXABRAGG_INLINE Matrix<T> growing(const Mat3& m, int variable, double power) const {
    return {growing(m.x, variable, power), growing(m.y, variable + 1, power),
            growing(m.z, variable + 2, power)};
  }
  /// A vector that turns with the panels.
  [[nodiscard]] EXABRAGG_INLINE Vector<T> turning(Vec3 v) const {
    return {of(v.x, first::turn, {0, v.z, -v.y}), of(v.y, first::turn, {-v.z, 0, v.x}),
            of(v.z, first::turn, {v.y, -v.x, 0})};
  }
  /// The product `value` of a point of a panel, which was shifted by `shift_mm`, and `v`.
  [[nodiscard]] EXABRAGG_INLINE T along(double value, Vec3 v, Vec3 shift_mm) const {
    return of(value, first::shift_mm, v) + of(0, first::turn, cross(v, shift_mm));
  }
};

class SpotPatches {
public:
  /// No spot is followed that misses the sphere by more deviations than the root of this.
  static constexpr double farthest2 = 200;

  EXABRAGG_INLINE SpotPatches(const Worker& worker, const scene::ExposedPanel& exposed,
                              const Variables& variables, const Spot& spot)
      : worker_(worker), exposed_(exposed), variables_(variables), spot_(spot),
        lattice_(exposed.scene.lattices[exposed.exposure.lattices.first]),
        g_(lattice_.reciprocal_cell * spot.index.as<double>()),
        bandwidth_(std::exp(variables.log_bandwidth) / fwhm_per_sigma) {
    const scene::Scene& scene = exposed.scene;
    const scene::Slice channels = scene.pencils[exposed.exposure.pencils.first].channels;
    const double low = scene.edges[channels.first].low;
    const double high = scene.edges[channels.end() - 1].high;
    pair_with(scene.bundles[exposed.exposure.bundles.first].bands.first);
    const spots::Pairing& pairing = scratch().pairing;
    k_ = 0.5 * (low + high);
    const physics::Reflection<double> reflection{g_, pairing.domain, 1};
    const physics::Photon<double> photon(pairing.setting, reflection, k_, 0, {}, 1);
    const physics::Slopes<double> slopes = photon.excess_slopes();
    physics::Prior<double> prior{};
    prior.k.variance = physics::square(bandwidth_ * k_);
    rocking2_ = physics::covariance(prior, slopes, slopes);
    per_k_ = physics::greater(std::fabs(slopes.k), 1e-9);
    k_met_ = k_ + photon.excess / per_k_; // ε falls as k rises.
    k_lit_ = physics::lesser(physics::greater(k_met_, low), high);
    miss2_ = physics::square((k_met_ - k_lit_) * per_k_) / rocking2_;
    direction_ = photon.direction;
    cos_incidence_ = photon.cos_incidence;
  }

  [[nodiscard]] EXABRAGG_INLINE bool is_followed() const {
    return miss2_ < farthest2 && cos_incidence_ >= physics::least_cos_incidence;
  }
  /// The masses of the patches are in this unit, which keeps them within float32's range.
  [[nodiscard]] EXABRAGG_INLINE double mass_unit() const {
    return physics::decay(0.5 * miss2_) * physics::inverse_root(rocking2_);
  }

  /// ln of the photons of one unit of true mass, for F² = 1.
  template <class T> [[nodiscard]] EXABRAGG_INLINE T log_photons() const {
    const Seeds<T> seeds{worker_};
    return seeds.of(variables_.log_scale, first::log_scale, {1, 0, 0}) -
           T(0.5) * seeds.of(variables_.b_factor_A2, first::b_factor_A2, {1, 0, 0}) *
               norm2(varied_g(seeds));
  }

  /// Sets the factors that lie between F² and a spot of this mass, in the unit above.
  EXABRAGG_INLINE void set_corrections(MeasuredSpot& measured, double mass,
                                       const physics::SpectrumPeak& spectrum) const {
    const physics::Setting& setting = scratch().pairing.setting;
    const scene::Continuum& continuum = exposed_.exposure.continuum;
    const double opacity = continuum.thickness_mm * continuum.attenuation_per_mm;
    const double efficiency = physics::transmitted(setting.air_opacity, cos_incidence_) *
                              (opacity > 0 ? physics::captured(opacity, 0, cos_incidence_) : 1);
    // The spectrum is the still's own, whose wavelengths the energy's factor has since shortened.
    const double peak = physics::rocking_peak(
        spectrum, rocking2_, norm2(g_) * physics::decay(variables_.log_energy_factor));
    const double at_peak =
        physics::still_lorentz(1 / k_lit_, peak) *
        physics::polarization(direction_, setting.beam, setting.electric, setting.kahn_factor);
    measured.efficiency = static_cast<float>(efficiency);
    measured.lorentz_polarization = static_cast<float>(1 / at_peak);
    measured.partiality =
        static_cast<float>(physics::still_partiality(mass * mass_unit() / efficiency, at_peak));
  }

  /// Calls visit(patch) for each patch. All of a worker's threads call it together.
  template <class T, class Visit> EXABRAGG_INLINE void for_each(const Visit& visit) const {
    const scene::Scene& scene = exposed_.scene;
    const scene::Blur& blur = scene.blurs[lattice_.blur];
    const scene::Slice bundles = exposed_.exposure.bundles;
    const double reach = physics::root(reach2() * rocking2_) / per_k_;
    for (int number = scene.bundles[bundles.first].bands.first;
         number < scene.bundles[bundles.end() - 1].bands.end(); ++number) {
      const scene::Band& band = scene.bands[number];
      // The margin is for the rounding of a line's k to float32.
      const scene::Interval k{static_cast<float>(physics::greater(
                                  k_met_ - reach, 0.999999 * (band.k_low - band.widest))),
                              static_cast<float>(physics::lesser(
                                  k_met_ + reach, 1.000001 * (band.k_high + band.widest)))};
      for (int part = 0; part < blur.part_count && !k.empty(); ++part) {
        divide(number, blur.parts[part], k);
        for_each_of_division<T>(blur.parts[part].weight / mass_unit(), visit);
      }
    }
  }

private:
  [[nodiscard]] EXABRAGG_INLINE Scratch& scratch() const { return worker_.scratch<Scratch>(); }
  [[nodiscard]] EXABRAGG_INLINE double reach2() const {
    return miss2_ + physics::square(spots::reach_in_deviations);
  }

  EXABRAGG_INLINE void pair_with(int band) const {
    worker_.share(1, [&](int /*only*/) {
      scratch().pairing = spots::pairing_of(exposed_, exposed_.exposure.lattices.first, band,
                                            lattice_.orientations.first, spot_.box.fast_begin,
                                            spot_.box.slow_begin);
    });
  }

  EXABRAGG_INLINE void divide(int band, const scene::Blur::Part& part, scene::Interval k) const {
    if (scratch().pairing.band != band) {
      pair_with(band);
    }
    worker_.share(1, [&](int /*only*/) {
      spots::Division& division = scratch().division;
      division.spectra = division.turns = 0;
      spots::Divider(exposed_, scratch().pairing).divide(division, spot_.index, part, k);
      division.row = 0; // The scene's one amplitude is 1.
    });
  }

  template <class T> [[nodiscard]] EXABRAGG_INLINE Vector<T> varied_g(const Seeds<T>& seeds) const {
    const Vec3 index = spot_.index.as<double>();
    return {seeds.of(g_.x, first::reciprocal_cell, index),
            seeds.of(g_.y, first::reciprocal_cell + 3, index),
            seeds.of(g_.z, first::reciprocal_cell + 6, index)};
  }

  template <class T>
  [[nodiscard]] EXABRAGG_INLINE physics::SettingOf<T> varied_setting(const Seeds<T>& seeds) const {
    const physics::Setting& plain = scratch().pairing.setting;
    const Vec3 shift_mm = exposed_.exposure.shift_mm;
    return {plain.turn,
            seeds.growing(plain.mosaic, first::log_mosaic_spread_deg, 1),
            plain.axis,
            plain.beam,
            plain.electric,
            plain.kahn_factor,
            {seeds.growing(plain.divergence[0], first::log_divergence_mrad),
             seeds.growing(plain.divergence[1], first::log_divergence_mrad + 1)},
            {seeds.growing(plain.source_mm.x, first::log_illuminated_fwhm_um),
             seeds.growing(plain.source_mm.y, first::log_illuminated_fwhm_um + 1),
             seeds.growing(plain.source_mm.z, first::log_illuminated_fwhm_um + 2)},
            seeds.turning(plain.normal),
            seeds.turning(plain.to_x),
            seeds.turning(plain.to_y),
            seeds.along(plain.distance_mm, plain.normal, shift_mm),
            seeds.along(plain.origin_x, plain.to_x, shift_mm),
            seeds.along(plain.origin_y, plain.to_y, shift_mm),
            plain.air_opacity};
  }

  template <class T>
  static EXABRAGG_CALLED physics::Landing<T>
  landing_of(const physics::SettingOf<T>& setting, const physics::Reflection<T>& reflection,
             const physics::Prior<T>& prior, double most_miss2) {
    return physics::land(setting, reflection, prior, most_miss2);
  }

  template <class T, class Visit>
  EXABRAGG_INLINE void for_each_of_division(double weight, const Visit& visit) const {
    const scene::Scene& scene = exposed_.scene;
    const spots::Pairing& pairing = scratch().pairing;
    const spots::Division& division = scratch().division;
    const Seeds<T> seeds{worker_};
    const physics::SettingOf<T> setting = varied_setting(seeds);
    const physics::Reflection<T> reflection{
        varied_g(seeds), seeds.growing(pairing.domain, first::log_domain_size_A, -1),
        T(division.spread)};
    for (int number = 0; number < division.spectra; ++number) {
      const spots::SpectrumPart spectrum = spots::spectrum_part(scene, division, number);
      if (!(spectrum.intensity > 0)) {
        continue;
      }
      const T k = seeds.growing(spectrum.k.mean, first::log_energy_factor);
      const T k_variance = seeds.growing(spectrum.k.variance, first::log_energy_factor, 2) +
                           physics::square(seeds.growing(bandwidth_, first::log_bandwidth) * k);
      for (int t = 0; t < division.turns; ++t) {
        const spots::TurnPart turn = spots::turn_part(scene, pairing, division, t);
        physics::Landing<T> landing = landing_of<T>(
            setting, reflection,
            {{k, k_variance}, turn.angle, division.arc, turn.along_arc, division.arc_narrowed},
            reach2() - turn.miss2);
        if (!(landing.miss2 + turn.miss2 < reach2())) {
          continue;
        }
        landing.patch.mass =
            T(weight * spectrum.intensity * spectrum.share * turn.share) * landing.patch.mass;
        for (int part = 0; part < division.patches(); ++part) {
          physics::Patch<T> patch = spots::patch_of(scene, pairing, division, landing, part);
          patch.x = patch.x + T(spot_.offset_px[0]);
          patch.y = patch.y + T(spot_.offset_px[1]);
          visit(patch);
        }
      }
    }
  }

  const Worker& worker_;
  const scene::ExposedPanel& exposed_;
  const Variables& variables_;
  const Spot& spot_;
  const scene::Lattice& lattice_;
  Vec3 g_;
  double bandwidth_; ///< This is the relative deviation of k.
  double k_;         ///< This is the middle of the spectrum.
  double k_met_;     ///< The reflection lies on this sphere.
  double k_lit_;     ///< The nearest to that in the spectrum.
  double per_k_;     ///< This is the slope of ε by k, without its sign.
  double rocking2_;  ///< This is the variance of ε at one k of the spectrum.
  double miss2_;     ///< The nearest k of the spectrum is so many deviations off, squared.
  Vec3 direction_;
  double cos_incidence_;
};

} // namespace exabragg::refine
