// The culled walk over a packet's terms. A pixel meets them in the order sample point, lattice,
// bundle, cluster, reflection, band, orientation, channel, whichever pixels share its packet. A
// term that is visited for a neighbour's sake is exactly 0, so a pixel's sum has the same bits in
// any packet, under any policy and on any number of threads.
#pragma once

#include "simtbx/render/culling.hpp"

#include <climits>

namespace exabragg::render {

/// A packet's rays, one reflection that they may meet, and the sources and orientations at hand.
struct Encounter {
  const Lattice& lattice;
  const Cluster& cluster;
  const Band& band;
  Miller index;
  Interval k;            ///< Outside this, no ray meets the reflection.
  Footprint deflections; ///< Holds each `deflection`.
  VectorPerLane<double> deflection;
  PerLane<double> weight; ///< r_e² Φ Ω C P; 0 in a lane that is not being served.

  /// δ for a ray whose Miller indices are k `step`.
  [[nodiscard]] EXABRAGG_INLINE Vec3 offset(double at_k, Vec3 step) const {
    return at_k * step - index.as<double>();
  }
};

/// For each ray, the greatest k that is within the resolution limit.
EXABRAGG_INLINE PerLane<double> wavenumber_limits(const View& view, const Encounter& encounter) {
  const double q_max = view.exposure.q_max;
  PerLane<double> limits;
  if (std::isinf(q_max)) {
    Worker::each([&](int l) { limits[l] = q_max; });
  } else {
    Worker::each(
        [&](int l) { limits[l] = physics::wavenumber_limit(encounter.deflection[l], q_max); });
  }
  return limits;
}

/// The box round the pixels of the lanes from `begin` to `end`.
EXABRAGG_INLINE PixelBox box_of(const Packet& packet, int begin, int end) {
  const auto least = [&](const PerLane<int>& values, int sign) {
    return sign * Worker::least([&](int l) {
             const int value = sign * values[l];
             return Worker::lane(l) >= begin && Worker::lane(l) < end ? value : INT_MAX;
           });
  };
  return {0, least(packet.fast, 1), least(packet.fast, -1) + 1, least(packet.slow, 1),
          least(packet.slow, -1) + 1};
}

template <class Terms, class Sink> class Traversal {
public:
  EXABRAGG_INLINE Traversal(const View& view, const Packet& packet, const Sink& sink)
      : view_(view), packet_(packet), sink_(sink) {}

  /// Calls sink(encounter) for every reflection whose terms may reach the packet.
  EXABRAGG_INLINE void run() {
    const PixelBox box = box_of(packet_, 0, device::lanes);
    const int samples = view_.exposure.samples();
    if (samples > 1 && !may_be_lit<Terms>(view_, box)) {
      return;
    }
    for (int sample = 0; sample < samples; ++sample) {
      sample_ = sample_point(view_.exposure, sample);
      traced_ = false;
      const Footprint directions = footprint_of(view_, box, sample_);
      any_group<Terms>(view_,
                       [&](const Lattice& lattice, const Bundle& bundle, const Cluster& cluster) {
                         visit_group({lattice, bundle, cluster}, directions);
                         return false;
                       });
    }
  }

private:
  struct Group {
    const Lattice& lattice;
    const Bundle& bundle;
    const Cluster& cluster;
  };

  /// Serves all lanes at once if they can meet few reflections, or else half as many at a time.
  EXABRAGG_INLINE void visit_group(const Group& group, Footprint directions) {
    for (Slice served{0, device::lanes}; served.first < packet_.count;) {
      if (served.count < device::lanes) {
        directions = footprint_of(view_, box_of(packet_, served.first, served.end()), sample_);
      }
      const Candidates candidates(view_, directions, group.bundle, group.lattice, group.cluster,
                                  Terms::demand(group.lattice));
      if (candidates.count() > Candidates::most && served.count > 1) {
        served.count /= 2;
        continue;
      }
      Worker::search(
          candidates.count(), [&](int i) { return candidates.test(view_.scene, group.lattice, i); },
          [&](int i, Interval) {
            visit_reflection(group, candidates.index(i), directions, served);
          });
      served = {served.end(), served.end() & -served.end()};
    }
  }

  EXABRAGG_INLINE void visit_reflection(const Group& group, Miller index,
                                        const Footprint& directions, Slice served) {
    const Scene& scene = view_.scene;
    for (int b = group.bundle.bands.first; b < group.bundle.bands.end(); ++b) {
      const Band& band = scene.bands[b];
      const Pencil& pencil = scene.pencils[band.pencil];
      const Footprint deflections = directions.deflected(pencil.direction.as<float>(), 0);
      const Interval k =
          Sweep::of(deflections, group.lattice, group.cluster)
              .meets(index.as<float>(), Terms::demand(group.lattice).support.half_width,
                     {band.k_low, band.k_high});
      if (k.empty()) {
        continue;
      }
      if (!traced_) {
        rays_ = trace<float>(view_, packet_, sample_);
        traced_ = true;
      }
      Encounter encounter{group.lattice, group.cluster, band, index, k, deflections, {}, {}};
      const double kahn = view_.exposure.kahn_factor;
      Worker::each([&](int l) {
        const double weight = rays_.polarized(l, pencil, kahn);
        const bool serving = Worker::lane(l) >= served.first && Worker::lane(l) < served.end();
        encounter.deflection.set(l, rays_.direction[l] - pencil.direction);
        encounter.weight[l] = serving ? weight : 0;
      });
      sink_(encounter);
    }
  }

  const View& view_;
  const Packet& packet_;
  const Sink& sink_;
  SamplePoint sample_{};
  bool traced_ = false;
  Rays rays_;
};

template <class Terms, class Sink>
EXABRAGG_INLINE void traverse(const View& view, const Packet& packet, const Sink& sink) {
  Traversal<Terms, Sink>(view, packet, sink).run();
}

/// Calls use(orientation, k) for each of the cluster's orientations in which a ray may meet the
/// reflection, with the part of `within` in which it may.
template <class Use>
EXABRAGG_INLINE void for_each_orientation(const Scene& scene, const Encounter& encounter,
                                          const Support& support, Interval within, const Use& use) {
  const Slice orientations = encounter.cluster.orientations;
  Worker::search(
      orientations.count,
      [&](int i) {
        return Sweep::of(encounter.deflections, encounter.lattice,
                         scene.coarse_orientation(orientations.first + i))
            .meets(encounter.index.as<float>(), support.half_width, within);
      },
      [&](int i, Interval k) { use(scene.orientations[orientations.first + i], k); });
}

} // namespace exabragg::render
