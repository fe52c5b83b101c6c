// Diffuse halos in the default mode. The reflections round the nearest are the same for every lane
// that counts, so a worker stages them once for each channel and symmetry operator.
#pragma once

#include "simtbx/render/traversal.hpp"

namespace exabragg::render {

class Halos {
public:
  static constexpr const char* label = "exabragg::halos";
  static constexpr bool culled = true;
  static constexpr bool costly = true;
  static constexpr int registers = 128;

  static EXABRAGG_INLINE bool apply_to(const Lattice& lattice) { return lattice.halo_factor > 0; }
  static EXABRAGG_INLINE Demand demand(const Lattice& lattice) {
    return {lattice.halos, lattice.stencil.reach, false};
  }

  EXABRAGG_INLINE explicit Halos(Worker& worker) : worker_(worker) {}

  EXABRAGG_INLINE void add(const ExposedPanel& exposed, const Packet& packet,
                           PerLane<double>& photons) {
    traverse<Halos>(worker_, exposed, packet, [&](const Encounter& encounter) {
      const Lattice& lattice = encounter.lattice;
      const Band& band = encounter.band;
      const Slice channels = encounter.channels(encounter.k);
      const PerLane<double> k_limit = encounter.wavenumber_limits();
      PerLane<double> sum{};
      for (int s = lattice.halo_operators.first; s < lattice.halo_operators.end(); ++s) {
        for (int i = channels.first; i < channels.end(); ++i) {
          for (int first = 0; first < lattice.stencil.size(); first += device::staged_entries) {
            const Slice neighbours{
                first, physics::lesser(lattice.stencil.size() - first, device::staged_entries)};
            add_neighbours(exposed.scene, encounter,
                           {exposed.scene.halo_operators[s], band.channels.first + i, neighbours},
                           k_limit, sum);
          }
        }
      }
      const PerLane<double> weights = encounter.weights();
      each_lane([&](int l) { photons[l] += lattice.halo_factor * weights[l] * sum[l]; });
    });
  }

private:
  struct Part {
    const physics::HaloOperator& symmetry;
    int channel;
    Slice neighbours;
  };

  /// Stages each neighbour's place, in the units of y, and its w F² x exp(-x).
  EXABRAGG_INLINE void stage(const Scene& scene, const Encounter& encounter, const Part& part) {
    const Lattice& lattice = encounter.lattice;
    const auto strength =
        physics::halo_strength<float>(part.symmetry, encounter.index.as<double>());
    worker_.share(part.neighbours.count, [&](int i) {
      const Miller step = lattice.stencil.step(part.neighbours.first + i);
      const double intensity =
          scene.weighted_intensity(lattice, encounter.index + step, part.channel);
      worker_.staged(i) = {(part.symmetry.correlation * step.as<double>()).as<float>(),
                           static_cast<float>(strength * intensity)};
    });
  }

  EXABRAGG_INLINE void add_neighbours(const Scene& scene, const Encounter& encounter,
                                      const Part& part, const PerLane<double>& k_limit,
                                      PerLane<double>& sum) {
    stage(scene, encounter, part);
    const double k = scene.channels[part.channel].k;
    const Interval only_k{static_cast<float>(k), static_cast<float>(k)};
    const VectorPerLane<double> deflections = encounter.deflections();
    const Mat3 correlation = part.symmetry.correlation;
    const Vec3 index = encounter.index.as<double>();
    encounter.for_each_orientation(only_k, [&](int orientation) {
      const Mat3 to_indices = scene.orientations[orientation];
      VectorPerLane<float> place;
      PerLane<float> counts;
      each_lane([&](int l) {
        const Vec3 offset = k * (to_indices * deflections[l]) - index;
        counts[l] = (k <= k_limit[l]) && physics::is_nearest(offset) ? 1.0F : 0.0F;
        place.set(l, (correlation * offset).as<float>());
      });
      PerLane<float> halos{};
      for (int i = 0; i < part.neighbours.count; ++i) {
        if (const device::Staged neighbour = worker_.staged(i); neighbour.weight != 0) {
          each_lane([&](int l) {
            halos[l] = std::fma(neighbour.weight, physics::halo_profile(place[l] - neighbour.at),
                                halos[l]);
          });
        }
      }
      each_lane([&](int l) { sum[l] += counts[l] * halos[l]; });
    });
  }

  Worker& worker_;
};

} // namespace exabragg::render
