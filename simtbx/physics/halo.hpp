// Diffuse halos from liquid-like motion of amplitude σ, with exponential correlation over γ:
//   D = scale (N/V) mean over S of  x exp(-x) Σ F(H')² 8π γ₁γ₂γ₃ / (1 + y)²
// The model is that of simtbx's diffuse term. It is first order in the motion.
#pragma once

#include "simtbx/model/crystal.hpp"
#include "simtbx/physics/functions.hpp"

namespace exabragg::physics {

/// For one symmetry operator S: x = |motion H|² and y = |correlation (h - H')|².
struct HaloOperator {
  Mat3 motion, correlation;
};

/// `reciprocal_cell` has the columns a*, b*, c*.
inline HaloOperator halo_operator(const Diffuse& diffuse, const Mat3& reciprocal_cell,
                                  const Mat3& symmetry) {
  const Mat3 to_axes = unit_rows(diffuse.axes) * reciprocal_cell * symmetry;
  return {diagonal(2 * pi * diffuse.sigma_A) * to_axes,
          diagonal(2 * pi * diffuse.gamma_A) * to_axes};
}

/// The factors of D that depend on no reflection.
inline double halo_factor(const Diffuse& diffuse, double cell_count, double cell_volume_A3) {
  const Vec3 gamma = diffuse.gamma_A;
  return diffuse.scale * cell_count / cell_volume_A3 * 8 * pi * gamma.x * gamma.y * gamma.z /
         static_cast<double>(diffuse.operators.size());
}

/// x exp(-x), at the nearest reflection.
template <class Real>
EXABRAGG_INLINE Real halo_strength(const HaloOperator& symmetry, Vec3 nearest) {
  const auto x = static_cast<Real>(norm2(symmetry.motion * nearest));
  return x * decay(x);
}

/// 1 / (1 + y)², where y = |`distance`|².
template <class Real> EXABRAGG_INLINE Real halo_profile(Vector<Real> distance) {
  return square(reciprocal(
      std::fma(distance.x, distance.x,
               std::fma(distance.y, distance.y, std::fma(distance.z, distance.z, Real(1))))));
}

/// The steps from a reflection to those within ±reach of it in every index.
struct Stencil {
  int reach;

  [[nodiscard]] EXABRAGG_INLINE int side() const { return 2 * reach + 1; }
  [[nodiscard]] EXABRAGG_INLINE int size() const { return side() * side() * side(); }
  [[nodiscard]] EXABRAGG_INLINE Miller step(int i) const {
    return {i / (side() * side()) - reach, i / side() % side() - reach, i % side() - reach};
  }
};

} // namespace exabragg::physics
