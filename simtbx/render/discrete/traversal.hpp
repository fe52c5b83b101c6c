// The culled walk over a packet's terms. A pixel meets them in the order sample point, lattice,
// bundle, cluster, reflection, band, orientation, channel, whichever pixels share its packet. A
// term that is visited for a neighbour's sake is exactly 0, so a pixel's sum has the same bits in
// any packet, under any policy and on any number of threads.
#pragma once

#include "simtbx/render/discrete/encounter.hpp"

#include <climits>

namespace exabragg::render {

/// The box round the pixels of some lanes.
EXABRAGG_INLINE PixelBox box_of(const Worker& worker, const Packet& packet, Slice lanes) {
  const auto least = [&](const PerLane<int>& values, int sign) {
    return sign * worker.least([&](int l) {
      const int value = sign * values[l];
      return lanes.holds(worker.lane(l)) ? value : INT_MAX;
    });
  };
  return {0, least(packet.fast, 1), least(packet.fast, -1) + 1, least(packet.slow, 1),
          least(packet.slow, -1) + 1};
}

template <class Terms, class Sink> class Traversal {
public:
  EXABRAGG_INLINE Traversal(Worker& worker, const ExposedPanel& exposed, const Packet& packet,
                            const Sink& sink)
      : worker_(worker), exposed_(exposed), packet_(packet), sink_(sink) {}

  /// Calls sink(encounter) for every reflection whose terms may reach the packet.
  EXABRAGG_INLINE void run() {
    const Uniform<PixelBox> box(worker_, box_of(worker_, packet_, {0, device::lanes}));
    if (exposed_.exposure.samples() > 1 && !may_be_lit<Terms>(exposed_, *box)) {
      return;
    }
    for (int number = 0; goes_on(worker_, exposed_, number); ++number) {
      const Uniform<SamplePoint> sample(worker_, sample_point(exposed_.exposure, number));
      const Uniform<Footprint> directions(worker_, footprint_of(exposed_, *box, *sample));
      traced_ = false;
      any_group<Terms>(exposed_,
                       [&](const Lattice& lattice, const Bundle& bundle, const Cluster& cluster) {
                         visit_group({*sample, lattice, bundle, cluster}, *directions);
                         return exposed_.scene.stopped_on_cpu();
                       });
    }
  }

private:
  struct Group {
    const SamplePoint& sample;
    const Lattice& lattice;
    const Bundle& bundle;
    const Cluster& cluster;
  };

  /// Serves all lanes at once if they can meet few reflections, or else half as many at a time.
  EXABRAGG_INLINE void visit_group(const Group& group, const Footprint& whole_packet) {
    for (Slice served{0, device::lanes}; served.first < packet_.count;) {
      const Uniform<Footprint> directions(
          worker_, served.count == device::lanes
                       ? whole_packet
                       : footprint_of(exposed_, box_of(worker_, packet_, served), group.sample));
      const Uniform<Candidates> candidates(worker_, Candidates(exposed_, *directions, group.bundle,
                                                               group.lattice, group.cluster,
                                                               Terms::demand(group.lattice)));
      if (candidates->count() > Candidates::most && served.count > 1) {
        served.count /= 2;
        continue;
      }
      worker_.search(
          candidates->count(),
          [&](int i) { return candidates->may_be_met(exposed_.scene, group.lattice, i); },
          [&](int i) { visit_reflection(group, candidates->index(i), *directions, served); });
      served = {served.end(), served.end() & -served.end()};
    }
  }

  EXABRAGG_INLINE void visit_reflection(const Group& group, Miller reflection,
                                        const Footprint& directions, Slice served) {
    const Uniform<Miller> index(worker_, reflection);
    for (int b = group.bundle.bands.first; b < group.bundle.bands.end(); ++b) {
      const Band& band = exposed_.scene.bands[b];
      const Footprint deflections = directions.deflected(
          exposed_.scene.pencils[band.pencil].direction.template as<float>(), 0);
      const Vec3f half_width = Terms::demand(group.lattice).support.half_width;
      const Interval k = IndexRange::of(deflections, group.lattice, group.cluster)
                             .meets(index->as<float>(), half_width, {band.k_low, band.k_high});
      if (k.empty()) {
        continue;
      }
      const Uniform<Approach> approach(worker_, {*index, k, deflections.centre,
                                                 deflections.spread(group.lattice, group.cluster),
                                                 half_width});
      if (!traced_) {
        rays_ = trace<float>(exposed_, packet_, group.sample);
        traced_ = true;
      }
      sink_(Encounter{worker_, exposed_, group.lattice, group.cluster, band, rays_,
                      served.within({0, packet_.count}), approach->index, approach->k, *approach});
    }
  }

  Worker& worker_;
  const ExposedPanel& exposed_;
  const Packet& packet_;
  const Sink& sink_;
  bool traced_ = false;
  Rays rays_;
};

template <class Terms, class Sink>
EXABRAGG_INLINE void traverse(Worker& worker, const ExposedPanel& exposed, const Packet& packet,
                              const Sink& sink) {
  Traversal<Terms, Sink>(worker, exposed, packet, sink).run();
}

} // namespace exabragg::render
