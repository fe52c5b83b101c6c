// One known reflection of a still. It has the continuous method's patches, but is followed further
// where it misses Ewald's sphere, since the pixels may show that it is there.
#pragma once

#include "simtbx/fit/varied.hpp"
#include "simtbx/physics/rocking.hpp"
#include "simtbx/refine/scratch.hpp"

namespace exabragg::refine {

using fit::Dual;

class FollowedSpot {
public:
  /// No spot is followed that misses the sphere by more deviations than the root of this.
  static constexpr double farthest2 = 200;

  EXABRAGG_INLINE FollowedSpot(const Worker& worker, const scene::ExposedPanel& exposed,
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
    const physics::Derivatives<double> derivatives = photon.excess_derivatives();
    physics::Prior<double> prior{};
    prior.k = physics::blurred<double>({k_, 0}, bandwidth_);
    rocking2_ = physics::covariance(prior, derivatives, derivatives);
    domain2_ = norm2(derivatives.domain);
    mosaic2_ = norm2(derivatives.mosaic);
    per_k_ = physics::greater(std::fabs(derivatives.k), 1e-9);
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

  /// The photons of that unit, for F² = 1.
  [[nodiscard]] EXABRAGG_INLINE double unit_photons() const {
    return mass_unit() * spots::photons_per_mass(exposed_, lattice_, spot_.index);
  }

  /// Sets the factors that lie between F² and a spot of this mass, in the unit above, and gives
  /// its rocking curve.
  EXABRAGG_INLINE Rocking rocking(MeasuredSpot& measured, double mass,
                                  const physics::SpectrumPeak& spectrum) const {
    const physics::Setting& setting = scratch().pairing.setting;
    const scene::Continuum& continuum = exposed_.exposure.continuum;
    const double opacity = continuum.thickness_mm * continuum.attenuation_per_mm;
    const double efficiency = physics::transmitted(setting.air_opacity, cos_incidence_) *
                              (opacity > 0 ? physics::captured(opacity, 0, cos_incidence_) : 1);
    const scene::Blur& blur = exposed_.scene.blurs[lattice_.blur];
    // The spectrum is the still's own, whose wavelengths the energy's factor has since shortened.
    const double g2 = norm2(g_) * physics::decay(variables_.log_energy_factor);
    double peak = 0;
    for (int i = 0; i < blur.part_count; ++i) {
      const auto [spread, weight] = blur.parts[i];
      const double variance = rocking2_ + mosaic2_ * (spread * spread - 1);
      peak += weight * physics::rocking_peak(spectrum, variance, g2);
    }
    const double per_height =
        physics::still_lorentz(1 / k_lit_, 1) *
        physics::polarization(direction_, setting.beam, setting.electric, setting.kahn_factor);
    measured.efficiency = static_cast<float>(efficiency);
    measured.lorentz_polarization = static_cast<float>(1 / (per_height * peak));
    measured.partiality = static_cast<float>(
        physics::still_partiality(mass * mass_unit() / efficiency, per_height * peak));
    const auto single = [](double value) { return static_cast<float>(value); };
    const auto along = [&](Vec3 axis) {
      return single(dot(g_, axis) * physics::inverse_root(norm2(axis) + 1e-60));
    };
    return {
        {along(setting.divergence[0]), along(setting.divergence[1])},
        single(norm2(g_)),
        single(k_met_),
        single(per_k_),
        single(rocking2_),
        single(domain2_ / rocking2_),
        single(mosaic2_ / rocking2_),
        single(peak),
        single(efficiency * per_height * spots::photons_per_mass(exposed_, lattice_, spot_.index))};
  }

  /// Calls visit(patch) for each patch, where T is double or Dual. All of a worker's threads call
  /// it together.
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
        const spots::Pairing& pairing = scratch().pairing;
        const spots::Division& division = scratch().division;
        if constexpr (std::is_same_v<T, double>) {
          for_each_of_division(
              spots::scatterer_of(pairing, division),
              [&](physics::Normal<double> own) { return physics::blurred(own, bandwidth_); },
              visit);
        } else if (division.spectra * division.turns > 0) {
          const fit::VariedSpot varied(worker_, exposed_, pairing, division, false);
          for_each_of_division(
              varied.scatterer(),
              [&](physics::Normal<double> own) {
                return fit::Seeds{worker_}.wavenumbers(own, bandwidth_);
              },
              visit);
        }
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
      division.photons = part.weight / mass_unit();
    });
  }

  /// wavenumbers(k) gives those of one Gaussian of the spectrum.
  template <class T, class Wavenumbers, class Visit>
  EXABRAGG_INLINE void for_each_of_division(const spots::Scatterer<T>& scatterer,
                                            const Wavenumbers& wavenumbers,
                                            const Visit& visit) const {
    const scene::Scene& scene = exposed_.scene;
    const spots::Division& division = scratch().division;
    for (int number = 0; number < division.spectra; ++number) {
      const spots::SpectrumPart spectrum = spots::spectrum_part(scene, division, number);
      for (int turn = 0; turn < division.turns && spectrum.intensity > 0; ++turn) {
        const spots::Patches<T> made(scene, scratch().pairing, division, scatterer, spectrum,
                                     wavenumbers(spectrum.k), turn, reach2());
        for (int part = 0; part < made.count(); ++part) {
          physics::Patch<T> patch = made[part];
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
  double bandwidth_;         ///< The relative deviation of k.
  double k_;                 ///< The middle of the spectrum.
  double k_met_;             ///< The reflection lies on this sphere.
  double k_lit_;             ///< The nearest to that in the spectrum.
  double per_k_;             ///< The derivative of ε by k, without its sign.
  double rocking2_;          ///< The variance of ε at one k of the spectrum.
  double domain2_, mosaic2_; ///< Two parts of it.
  double miss2_;             ///< The nearest k of the spectrum is so many deviations off, squared.
  Vec3 direction_;
  double cos_incidence_;
};

} // namespace exabragg::refine
