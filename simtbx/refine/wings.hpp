// Measured spots have wings that their Gaussians lack, from the detector's point spread, the beam's
// own and the mosaic's tails. So a spot's profile is its core, which the patches give, plus a few
// wider Gaussians about its centre. Only their weights are fitted, and all shots share them.
#pragma once

#include "simtbx/physics/pixel_share.hpp"
#include "simtbx/refine/records.hpp"

namespace exabragg::refine {

/// A wing's covariance is `growth` times the core's, plus `variance` pixels² in each direction.
struct Wing {
  double growth, variance;

  /// Three double in width from the narrowest that one Gaussian serves for a pixel. The last grows
  /// with the spot.
  static EXABRAGG_INLINE Wing number(int wing) {
    constexpr double narrowest2 = 0.72;
    return wing + 1 < wing_count ? Wing{1, narrowest2 * (1 << 2 * wing)} : Wing{4, narrowest2};
  }

  using Share = physics::WideShare<1, float>;
  [[nodiscard]] EXABRAGG_INLINE Share share_about(const physics::Patch<double>& core) const {
    return Share(Share::shape_of({1, core.x, core.y, growth * core.xx + variance, growth * core.xy,
                                  growth * core.yy + variance}));
  }
};

/// The core's share of a spot. Each wing has its weight times as much.
EXABRAGG_INLINE double core_share(const WingWeights& weights) {
  double total = 1;
  for (int wing = 0; wing < wing_count; ++wing) {
    total += weights[wing];
  }
  return 1 / total;
}

/// Adds up patches into one Gaussian with their moments.
template <class T> class PatchSum {
public:
  EXABRAGG_INLINE void add(const physics::Patch<T>& patch) {
    using std::fma;
    const T x = patch.mass * patch.x;
    const T y = patch.mass * patch.y;
    raw_ = {raw_.mass + patch.mass,
            raw_.x + x,
            raw_.y + y,
            fma(x, patch.x, fma(patch.mass, patch.xx, raw_.xx)),
            fma(x, patch.y, fma(patch.mass, patch.xy, raw_.xy)),
            fma(y, patch.y, fma(patch.mass, patch.yy, raw_.yy))};
  }

  [[nodiscard]] EXABRAGG_INLINE const T& mass() const { return raw_.mass; }
  /// The mass must be above 0.
  [[nodiscard]] EXABRAGG_INLINE physics::Patch<T> whole() const {
    using physics::reciprocal;
    const T per_mass = reciprocal(raw_.mass);
    const T x = per_mass * raw_.x;
    const T y = per_mass * raw_.y;
    return {raw_.mass,
            x,
            y,
            per_mass * raw_.xx - x * x,
            per_mass * raw_.xy - x * y,
            per_mass * raw_.yy - y * y};
  }

private:
  physics::Patch<T> raw_{T(0), T(0), T(0), T(0), T(0), T(0)};
};

} // namespace exabragg::refine
