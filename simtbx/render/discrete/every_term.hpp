// The crystal in the exact mode: every source and orientation of every sample point, in float64,
// with no culling and no cutoff.
#pragma once

#include "simtbx/render/packet.hpp"

namespace exabragg::render {

class EveryTerm {
public:
  static constexpr const char* label = "exabragg::every term";
  static constexpr bool culled = false;
  static constexpr bool costly = true;
  static constexpr int registers = 128;

  EXABRAGG_INLINE explicit EveryTerm(Worker& worker) : worker_(worker) {}

  EXABRAGG_INLINE void add(const ExposedPanel& exposed, const Packet& packet,
                           PerLane<double>& photons) const {
    const Exposure& exposure = exposed.exposure;
    for (int sample = 0; goes_on(worker_, exposed, sample); ++sample) {
      const Rays rays = trace<double>(exposed, packet, sample_point(exposure, sample));
      for (int l = 0; l < device::lanes_per_thread && worker_.lane(l) < packet.count; ++l) {
        for (int p = exposure.pencils.first; p < exposure.pencils.end(); ++p) {
          const Pencil& pencil = exposed.scene.pencils[p];
          photons[l] += rays.polarized(l, pencil, exposure.kahn_factor) *
                        sum_terms(exposed, rays.direction[l] - pencil.direction, pencil.channels);
        }
      }
    }
  }

private:
  static EXABRAGG_INLINE double sum_terms(const ExposedPanel& exposed, Vec3 deflection,
                                          Slice channels) {
    const Scene& scene = exposed.scene;
    const double k_limit = physics::wavenumber_limit(deflection, exposed.exposure.q_max);
    double sum = 0;
    for (int l = exposed.exposure.lattices.first; l < exposed.exposure.lattices.end(); ++l) {
      const Lattice& lattice = scene.lattices[l];
      if (lattice.continuous()) {
        continue;
      }
      for (int o = lattice.orientations.first;
           o < lattice.orientations.end() && !scene.stopped_on_cpu(); ++o) {
        const Vec3 step = scene.orientations[o] * deflection;
        for (int c = channels.first; c < channels.end() && scene.channels[c].k <= k_limit; ++c) {
          sum += term(scene, lattice, scene.channels[c].k * step, c);
        }
      }
    }
    return sum;
  }

  static EXABRAGG_INLINE double term(const Scene& scene, const Lattice& lattice, Vec3 h,
                                     int channel) {
    const Vec3 nearest = physics::nearest_reflection(h);
    const double spot = profile(lattice, h - nearest);
    double sum = spot > 0 ? lattice.spot_factor * spot *
                                scene.weighted_intensity(lattice, nearest.as<int>(), channel)
                          : 0;
    for (int s = lattice.halo_operators.first; s < lattice.halo_operators.end(); ++s) {
      const physics::HaloOperator& symmetry = scene.halo_operators[s];
      double halos = 0;
      for (int i = 0; i < lattice.stencil.size(); ++i) {
        const Miller neighbour = nearest.as<int>() + lattice.stencil.step(i);
        halos += scene.weighted_intensity(lattice, neighbour, channel) *
                 physics::halo_profile(symmetry.correlation * (h - neighbour.as<double>()));
      }
      sum += lattice.halo_factor * physics::halo_strength<double>(symmetry, nearest) * halos;
    }
    return sum;
  }

  static EXABRAGG_INLINE double profile(const Lattice& lattice, Vec3 offset) {
    constexpr double no_cutoff = 1075; // float64 holds nothing smaller.
    switch (lattice.shape) {
    case Shape::square:
      return physics::spot_profile<Shape::square>(lattice.metric, offset, no_cutoff);
    case Shape::round:
      return physics::spot_profile<Shape::round>(lattice.metric, offset, no_cutoff);
    case Shape::tophat:
      return physics::spot_profile<Shape::tophat>(lattice.metric, offset, no_cutoff);
    default:
      return physics::spot_profile<Shape::gauss>(lattice.metric, offset, no_cutoff);
    }
  }

  const Worker& worker_;
};

} // namespace exabragg::render
