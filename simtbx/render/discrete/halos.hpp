// Diffuse halos in the default mode. The reflections round the nearest are the same for every lane
// that counts, so a worker stages them once for each symmetry operator and few channels.
#pragma once

#include "simtbx/render/discrete/traversal.hpp"

namespace exabragg::render {

struct HaloScratch : device::Scratch {
  static constexpr int most_channels = 4;

  struct alignas(16) Neighbour {
    std::array<float, most_channels> weights; ///< w F² x exp(-x) in each channel.
    Vec3f at;                                 ///< In the units of y.
  };
  std::array<Neighbour, 128> neighbours;
};

class Halos {
public:
  static constexpr const char* label = "exabragg::halos";
  static constexpr bool culled = true;
  static constexpr bool costly = true;
  static constexpr int registers = 128;

  using Scratch = HaloScratch;

  static EXABRAGG_INLINE bool apply_to(const Lattice& lattice) { return lattice.halo_factor > 0; }
  static EXABRAGG_INLINE Demand demand(const Lattice& lattice) {
    return {lattice.halos, lattice.stencil.reach, false};
  }

  EXABRAGG_INLINE explicit Halos(Worker& worker) : worker_(worker) {}

  EXABRAGG_INLINE void add(const ExposedPanel& exposed, const Packet& packet,
                           PerLane<double>& photons) {
    traverse<Halos>(worker_, exposed, packet, [&](const Encounter& encounter) {
      const PerLane<double> sum = encounter.band.channels.count > 2
                                      ? sum_of<Scratch::most_channels>(encounter)
                                      : sum_of<1>(encounter);
      const PerLane<double> weights = encounter.weights();
      each_lane([&](int l) { photons[l] += encounter.lattice.halo_factor * weights[l] * sum[l]; });
    });
  }

private:
  struct Part {
    const physics::HaloOperator& symmetry;
    Slice channels; ///< Among the scene's.
    Slice neighbours;
  };

  /// The channels go `together`, counted from the band's first, whichever of them the packet needs.
  template <int together> EXABRAGG_INLINE PerLane<double> sum_of(const Encounter& encounter) {
    constexpr int most = std::tuple_size_v<decltype(Scratch::neighbours)>;
    const Lattice& lattice = encounter.lattice;
    const Slice band = encounter.band.channels;
    const Slice wanted = encounter.channels(encounter.k);
    const PerLane<double> k_limit = encounter.wavenumber_limits();
    PerLane<double> sum{};
    for (int s = lattice.halo_operators.first; s < lattice.halo_operators.end(); ++s) {
      for (int i = wanted.first & -together; i < wanted.end(); i += together) {
        for (int first = 0; first < lattice.stencil.size(); first += most) {
          const Part part{encounter.exposed.scene.halo_operators[s],
                          band.within({band.first + i, together}),
                          {first, physics::lesser(lattice.stencil.size() - first, most)}};
          add_neighbours<together>(encounter, part, k_limit, sum);
        }
      }
    }
    return sum;
  }

  /// Stages the neighbours that have an amplitude, and gives their number.
  template <int together> EXABRAGG_INLINE int stage(const Encounter& encounter, const Part& part) {
    const Scene& scene = encounter.exposed.scene;
    const Lattice& lattice = encounter.lattice;
    const auto strength =
        physics::halo_strength<float>(part.symmetry, encounter.index.as<double>());
    int count = 0;
    worker_.barrier();
    for (int first = part.neighbours.first; first < part.neighbours.end(); first += device::lanes) {
      const auto step_of = [&](int l) { return lattice.stencil.step(first + worker_.lane(l)); };
      PerLane<int> rows;
      for (int l = 0; l < device::lanes_per_thread; ++l) {
        const bool exists = first + worker_.lane(l) < part.neighbours.end();
        rows[l] = exists ? scene.amplitudes.row(encounter.index + step_of(l)) : -1;
      }
      const device::LaneBits listed = worker_.vote([&](int l) { return rows[l] >= 0; });
      worker_.rank_among(listed, [&](int l, int rank) {
        const Miller step = step_of(l);
        const double factor = strength * lattice.debye_waller(encounter.index + step);
        Scratch::Neighbour& staged = worker_.scratch<Scratch>().neighbours[count + rank];
        staged.at = (part.symmetry.correlation * step.as<double>()).as<float>();
        for (int c = 0; c < together; ++c) {
          staged.weights[c] =
              c < part.channels.count
                  ? static_cast<float>(factor *
                                       scene.weighted_intensity(rows[l], part.channels.first + c))
                  : 0;
        }
      });
      count += device::bit_count(listed);
    }
    worker_.barrier();
    return count;
  }

  template <int together>
  EXABRAGG_INLINE void add_neighbours(const Encounter& encounter, const Part& part,
                                      const PerLane<double>& k_limit, PerLane<double>& sum) {
    const int count = stage<together>(encounter, part);
    std::array<double, together> k;
    for (int c = 0; c < together; ++c) {
      k[c] = encounter.exposed.scene
                 .channels[physics::lesser(part.channels.first + c, part.channels.end() - 1)]
                 .k;
    }
    const Vec3 index = encounter.index.as<double>();
    const Mat3 correlation = part.symmetry.correlation;
    const Interval within{static_cast<float>(k.front()), static_cast<float>(k.back())};
    encounter.for_each_orientation(within, [&](int orientation) {
      const VectorPerLane<double> steps = encounter.steps(orientation);
      std::array<VectorPerLane<float>, together> places;
      std::array<PerLane<float>, together> counts;
      for (int c = 0; c < together; ++c) {
        each_lane([&](int l) {
          const Vec3 offset = k[c] * steps[l] - index;
          counts[c][l] = (k[c] <= k_limit[l]) && physics::is_nearest(offset) ? 1.0F : 0.0F;
          places[c].set(l, (correlation * offset).as<float>());
        });
      }
      std::array<PerLane<float>, together> halos{};
      for (int i = 0; i < count; ++i) {
        const Scratch::Neighbour neighbour = worker_.scratch<Scratch>().neighbours[i];
        for (int c = 0; c < together; ++c) {
          each_lane([&](int l) {
            halos[c][l] = std::fma(neighbour.weights[c],
                                   physics::halo_profile(places[c][l] - neighbour.at), halos[c][l]);
          });
        }
      }
      PerLane<float> counted{};
      for (int c = 0; c < together; ++c) {
        each_lane([&](int l) { counted[l] = std::fma(counts[c][l], halos[c][l], counted[l]); });
      }
      each_lane([&](int l) { sum[l] += counted[l]; });
    });
  }

  Worker& worker_;
};

} // namespace exabragg::render
