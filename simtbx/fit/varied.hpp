// A spot whose numbers carry their derivatives by each of the Variables.
#pragma once

#include "simtbx/fit/dual.hpp"
#include "simtbx/model/mosaic.hpp"
#include "simtbx/spots/patches.hpp"

#include <cstddef>

namespace exabragg::fit {

/// The number of the first variable of each member of Variables.
namespace first {
static_assert(offsetof(Variables, lattice) == 0);
#define EXABRAGG_FIRST(Record, member) inline constexpr int member = offsetof(Record, member) / 8
EXABRAGG_FIRST(LatticeVariables, cell);
EXABRAGG_FIRST(LatticeVariables, log_domain_size);
EXABRAGG_FIRST(LatticeVariables, log_mosaic_spread);
EXABRAGG_FIRST(LatticeVariables, log_scale);
EXABRAGG_FIRST(LatticeVariables, b_factor_A2);
EXABRAGG_FIRST(Variables, log_energy_factor);
EXABRAGG_FIRST(Variables, log_bandwidth);
EXABRAGG_FIRST(Variables, log_divergence_mrad);
EXABRAGG_FIRST(Variables, log_illuminated_fwhm_um);
EXABRAGG_FIRST(Variables, shift_mm);
EXABRAGG_FIRST(Variables, turn);
#undef EXABRAGG_FIRST
} // namespace first

/// Gives numbers their derivatives.
struct Seeds {
  const device::Worker& worker;

  /// `value`, with these derivatives by the three variables from `variable` on.
  [[nodiscard]] EXABRAGG_INLINE Dual of(double value, int variable,
                                        Vec3 derivatives = {1, 0, 0}) const {
    const Vector<float> given = derivatives.as<float>();
    Dual::Derivatives all;
    Dual::each_derivative([&](int place) {
      const int which = Dual::variable_at(worker, place) - variable;
      all[place] =
          (which == 0 ? given.x : 0) + (which == 1 ? given.y : 0) + (which == 2 ? given.z : 0);
    });
    return Dual(value, all);
  }
  /// `value`, which is proportional to exp(`power` × the variable).
  [[nodiscard]] EXABRAGG_INLINE Dual growing(double value, int variable, double power = 1) const {
    return of(value, variable, {power * value, 0, 0});
  }
  [[nodiscard]] EXABRAGG_INLINE Vector<Dual> growing(Vec3 v, int variable, double power = 1) const {
    return growing(1, variable, power) * v.as<Dual>();
  }
  [[nodiscard]] EXABRAGG_INLINE Matrix<Dual> growing(const Mat3& m, int variable,
                                                     double power) const {
    return {growing(m.x, variable, power), growing(m.y, variable + 1, power),
            growing(m.z, variable + 2, power)};
  }
  /// A vector that turns with the panels.
  [[nodiscard]] EXABRAGG_INLINE Vector<Dual> turning(Vec3 v) const {
    return {of(v.x, first::turn, {0, v.z, -v.y}), of(v.y, first::turn, {-v.z, 0, v.x}),
            of(v.z, first::turn, {v.y, -v.x, 0})};
  }
  /// The product `value` of a point of a panel, which was shifted by `shift_mm`, and `v`.
  [[nodiscard]] EXABRAGG_INLINE Dual along(double value, Vec3 v, Vec3 shift_mm) const {
    return of(value, first::shift_mm, v) + of(0, first::turn, cross(v, shift_mm));
  }
  /// The change of the cell times `v`, which is 0.
  [[nodiscard]] EXABRAGG_INLINE Vector<Dual> by_cell(Vec3 v) const {
    return {of(0, first::cell, v), of(0, first::cell + 3, v), of(0, first::cell + 6, v)};
  }

  /// One Gaussian of a spectrum, which a `bandwidth` of this relative deviation then blurs.
  [[nodiscard]] EXABRAGG_INLINE physics::Normal<Dual> wavenumbers(physics::Normal<double> k,
                                                                  double bandwidth) const {
    return physics::blurred<Dual>({growing(k.mean, first::log_energy_factor),
                                   growing(k.variance, first::log_energy_factor, 2)},
                                  growing(bandwidth, first::log_bandwidth));
  }
};

class VariedSpot {
public:
  /// A crystal that is `counted` gives its domains in cells, so that they follow its cell.
  EXABRAGG_CALLED VariedSpot(const device::Worker& worker, const scene::ExposedPanel& exposed,
                             const spots::Pairing& pairing, const spots::Division& division,
                             bool counted)
      : setting_(varied_setting({worker}, exposed.exposure, pairing.setting)),
        scatterer_{setting_, {}, Dual(1)} {
    const Seeds seeds{worker};
    const scene::Lattice& lattice = exposed.scene.lattices[pairing.lattice];
    const Mat3& reciprocal = lattice.reciprocal_cell;
    const auto following_cell = [&](Vec3 v) {
      return v.as<Dual>() - reciprocal.as<Dual>() * seeds.by_cell(v);
    };
    const Vec3 own_turn = domain_turn(exposed, pairing);
    const Dual widening = seeds.of(0, first::log_mosaic_spread, {1 / 3., 1 / 3., 1 / 3.});
    const auto turned_further = [&](Vec3 v, const Vector<Dual>& varied) {
      return multiply_add(widening, cross(own_turn, v).as<Dual>(), varied);
    };
    const auto domain_row = [&](int row) {
      const Vec3 v = pairing.domain[row];
      return turned_further(v, seeds.growing(1, first::log_domain_size + row, -1) *
                                   (counted ? following_cell(v) : v.as<Dual>()));
    };
    const Vector<Dual> g = following_cell(division.g);
    scatterer_.reflection = {turned_further(division.g, g),
                             {domain_row(0), domain_row(1), domain_row(2)},
                             Dual(division.spread)};

    // The photons go as N / V, for a domain of N cells of the volume V, and d ln V = tr(C⁻¹ dC).
    const Mat3 starred = transpose(reciprocal);
    const Dual log_volume = seeds.of(0, first::cell, starred.x) +
                            seeds.of(0, first::cell + 3, starred.y) +
                            seeds.of(0, first::cell + 6, starred.z);
    const Dual weakening =
        physics::debye_waller_exponent(seeds.of(lattice.b_factor_A2, first::b_factor_A2), g);
    scatterer_.brightness =
        seeds.of(1, first::log_scale) + seeds.of(0, first::log_domain_size, {1, 1, 1}) -
        Dual(counted ? 1 : 2) * log_volume - (weakening - Dual(static_cast<double>(weakening)));
  }
  VariedSpot(const VariedSpot&) = delete;
  VariedSpot& operator=(const VariedSpot&) = delete;

  [[nodiscard]] EXABRAGG_INLINE const spots::Scatterer<Dual>& scatterer() const {
    return scatterer_;
  }

private:
  /// The rotation vector of the listed domain that the pairing has.
  static EXABRAGG_INLINE Vec3 domain_turn(const scene::ExposedPanel& exposed,
                                          const spots::Pairing& pairing) {
    const scene::Lattice& lattice = exposed.scene.lattices[pairing.lattice];
    const scene::Continuum& continuum = exposed.exposure.continuum;
    const int step = (pairing.orientation - lattice.orientations.first) /
                     exposed.scene.blurs[lattice.blur].rotations;
    const double angle = continuum.first_angle + step * continuum.stride;
    return turn_of(rotation(continuum.axis, -angle) * pairing.setting.turn);
  }

  static EXABRAGG_INLINE physics::SettingOf<Dual> varied_setting(const Seeds& seeds,
                                                                 const scene::Exposure& exposure,
                                                                 const physics::Setting& plain) {
    const Vec3 shift_mm = exposure.shift_mm;
    return {
        plain.turn,
        seeds.growing(plain.mosaic, first::log_mosaic_spread, 1),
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
        seeds.along(plain.air_opacity, exposure.air_attenuation_per_mm * plain.normal, shift_mm)};
  }

  physics::SettingOf<Dual> setting_;
  spots::Scatterer<Dual> scatterer_;
};

} // namespace exabragg::fit
