// What the adjoint kernels of both methods share.
#pragma once

#include "simtbx/fit/adjoint.hpp"
#include "simtbx/fit/fixed_add.hpp"
#include "simtbx/render/kernel.hpp"

namespace exabragg::fit {

/// a bᵀ, where only a sum that is symmetric is wanted.
template <class T> EXABRAGG_INLINE Symmetric<T> outer(Vector<T> a, Vector<T> b) {
  return {{a.x * b.x, a.y * b.y, a.z * b.z}, {a.y * b.z, a.z * b.x, a.x * b.y}};
}

// NOLINTNEXTLINE(misc-const-correctness): Kokkos writes through its address.
EXABRAGG_INLINE void atomic_add(Vec3& sum, Vec3 value) {
  Kokkos::atomic_add(&sum.x, value.x);
  Kokkos::atomic_add(&sum.y, value.y);
  Kokkos::atomic_add(&sum.z, value.z);
}

/// Adds a reflection's Σ T to the sums that need no more than that.
EXABRAGG_INLINE void add_total(const scene::Scene& scene, const AdjointSums& sums,
                               std::int64_t lattice, Miller reflection, double total) {
  const Vec3 index = reflection.as<double>();
  const Symmetric<double> indices = outer(total * index, index);
  LatticeSums& sum = sums.by_lattice[lattice];
  add(sums.by_lattice, sum.total, total);
  for (const auto& [to, from] : {std::pair{&sum.indices.diagonal, indices.diagonal},
                                 std::pair{&sum.indices.across, indices.across}}) {
    add(sums.by_lattice, to->x, from.x);
    add(sums.by_lattice, to->y, from.y);
    add(sums.by_lattice, to->z, from.z);
  }
  if (!sums.by_row.empty()) {
    add(sums.by_row, sums.by_row[scene.amplitudes.row(reflection)], 2 * total);
  }
}

/// Adds to the gradient by a channel's f' and f", from the slope by a reflection's w |F|² there.
/// The derivatives of |F|² by the two are the real and imaginary parts of 2 F G*.
EXABRAGG_INLINE void add_dispersion(const scene::Scene& scene, const AdjointSums& sums, int row,
                                    std::int64_t channel, double slope) {
  const physics::Amplitudes& amplitudes = scene.amplitudes;
  const double factor = 2 * scene.channels[channel].weight * amplitudes.factor(row) * slope;
  const auto f = amplitudes.sum(row, &scene.dispersion[channel * amplitudes.group_count]);
  for (std::size_t site = 0; site < sums.groups.size(); ++site) {
    const auto g = amplitudes.part(row, 1 + sums.groups[site]);
    const FixedSums<double>& all = sums.by_channel;
    const std::size_t place = 2 * site * scene.channels.size() + channel;
    add(all, all[place], factor * (f.real * g.real + f.imaginary * g.imaginary));
    add(all, all[place + scene.channels.size()],
        factor * (f.imaginary * g.real - f.real * g.imaginary));
  }
}

/// The kernel's target, in place of an accumulator.
struct Adjoint {
  AdjointSums sums;

  template <class Terms>
  friend EXABRAGG_INLINE void serve(const Adjoint& target, const device::Worker& worker,
                                    Terms& terms, const scene::ExposedPanel& exposed,
                                    const render::Packet& packet,
                                    const device::PerLane<std::int64_t>& slot) {
    device::PerLane<float> slopes;
    device::each_lane([&](int l) {
      const float slope = target.sums.slopes[slot[l]];
      slopes[l] = worker.lane(l) < packet.count ? slope : 0.0F;
    });
    if (worker.any([&](int l) { return slopes[l] != 0; })) {
      terms.add(exposed, packet, slopes, target.sums);
    }
  }
};

} // namespace exabragg::fit
