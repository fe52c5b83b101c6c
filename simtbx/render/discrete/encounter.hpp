// What the traversal hands to a sink: a packet's rays, one reflection that they may meet, and the
// sources and orientations in which they may meet it.
#pragma once

#include "simtbx/render/packet.hpp"
#include "simtbx/scene/culling.hpp"

namespace exabragg::render {

/// Where a packet's rays may meet a reflection.
struct Approach {
  Miller index;
  Interval k;       ///< Outside this, no ray meets the reflection.
  Vec3f deflection; ///< The middle of the rays' deflections.
  Vec3f spread;     ///< In any orientation, a ray's h/k is within this of the middle one's.
  Vec3f half_width; ///< Of the reflection's support.
};

/// Says whether any of a packet's rays may meet a reflection in one orientation.
struct OrientationTest {
  const CoarseOrientations* coarse;
  Vec3f middle; ///< The middle of the rays' scattering vectors.
  float half_span;
  Vec3f target, margin;

  /// The indices of `middle` in the orientation first + lane; `first` is a multiple of the lanes.
  [[nodiscard]] EXABRAGG_INLINE Vec3f indices(int first, int lane) const {
    constexpr unsigned block = CoarseOrientations::count;
    static_assert(block % device::lanes == 0);
    return coarse[first / block][static_cast<int>(first % block) + lane] * middle;
  }
  [[nodiscard]] EXABRAGG_INLINE bool passes(Vec3f h) const {
    const Vec3f gap = absolute(h - target) - multiply_add(half_span, absolute(h), margin);
    return physics::greater(gap.x, physics::greater(gap.y, gap.z)) <= 0;
  }
};

struct Encounter {
  Worker& worker;
  const ExposedPanel& exposed;
  const Lattice& lattice;
  const Cluster& cluster;
  const Band& band;
  const Rays& rays;
  Slice served; ///< The lanes whose turn it is.
  const Miller& index;
  const Interval& k;
  const Approach& approach;

  [[nodiscard]] EXABRAGG_INLINE const Pencil& pencil() const {
    return exposed.scene.pencils[band.pencil];
  }
  /// The band's channels that may lie in `within`, counted from its first.
  [[nodiscard]] EXABRAGG_INLINE Slice channels(Interval within) const {
    return exposed.scene.channels_in(band, band.bin(within.low), band.bin(within.high));
  }

  [[nodiscard]] EXABRAGG_INLINE VectorPerLane<double> deflections() const {
    const Vec3 beam = pencil().direction;
    VectorPerLane<double> result;
    each_lane([&](int l) { result.set(l, rays.direction[l] - beam); });
    return result;
  }

  /// r_e² Φ Ω C P for each ray, or 0 if it is not the lane's turn.
  [[nodiscard]] EXABRAGG_INLINE PerLane<double> weights() const {
    const Pencil beam = pencil();
    const double kahn = exposed.exposure.kahn_factor;
    PerLane<double> result;
    each_lane([&](int l) {
      const double weight = rays.polarized(l, beam, kahn);
      result[l] = served.holds(worker.lane(l)) ? weight : 0;
    });
    return result;
  }

  /// For each ray, the greatest k that is within the resolution limit.
  [[nodiscard]] EXABRAGG_INLINE PerLane<double> wavenumber_limits() const {
    const double q_max = exposed.exposure.q_max;
    PerLane<double> result;
    if (std::isinf(q_max)) {
      each_lane([&](int l) { result[l] = q_max; });
    } else {
      const VectorPerLane<double> all = deflections();
      each_lane([&](int l) { result[l] = physics::wavenumber_limit(all[l], q_max); });
    }
    return result;
  }

  /// For each ray, the Miller indices at k = 1 in one orientation.
  [[nodiscard]] EXABRAGG_INLINE VectorPerLane<double> steps(int orientation) const {
    const Mat3 to_indices = exposed.scene.orientations[orientation];
    VectorPerLane<double> result = deflections();
    each_lane([&](int l) { result.set(l, to_indices * result[l]); });
    return result;
  }

  [[nodiscard]] EXABRAGG_INLINE OrientationTest orientation_test(Interval within) const {
    return {exposed.scene.coarse.data(), 0.5F * (within.low + within.high) * approach.deflection,
            (within.high - within.low) / (within.low + within.high), index.as<float>(),
            within.high * approach.spread + approach.half_width};
  }

  /// Calls use(i) for each of the scene's orientations in which a ray may meet the reflection at a
  /// k in `within`.
  template <class Use>
  EXABRAGG_INLINE void for_each_orientation(Interval within, const Use& use) const {
    const OrientationTest test = orientation_test(within);
    worker.search_rows(
        cluster.orientations.first, cluster.orientations.end(),
        [=](int first, int lane) { return test.passes(test.indices(first, lane)); },
        [&](int i) {
          if (!exposed.scene.stopped_on_cpu()) {
            use(i);
          }
        });
  }

  /// The part of `k` in which a ray may meet the reflection in one orientation.
  [[nodiscard]] EXABRAGG_INLINE Interval k_in(int orientation) const {
    const Vec3f middle = exposed.scene.coarse[orientation / CoarseOrientations::count]
                                             [orientation % CoarseOrientations::count] *
                         approach.deflection;
    return IndexRange{middle - approach.spread, middle + approach.spread}.meets(
        index.as<float>(), approach.half_width, k);
  }
};

} // namespace exabragg::render
