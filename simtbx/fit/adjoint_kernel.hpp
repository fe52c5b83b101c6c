// What the adjoint kernels of both methods share.
#pragma once

#include "simtbx/fit/adjoint.hpp"
#include "simtbx/fit/fixed_add.hpp"
#include "simtbx/render/kernel.hpp"

namespace exabragg::fit {

/// Adds to the gradient by a channel's f' and f", from the derivative by a reflection's w |F|²
/// there. The derivatives of |F|² by the two are the real and imaginary parts of 2 F G*.
EXABRAGG_INLINE void add_dispersion(const scene::Scene& scene, const AdjointSums& sums, int row,
                                    std::int64_t channel, double derivative) {
  const physics::Amplitudes& amplitudes = scene.amplitudes;
  const double factor = 2 * scene.channels[channel].weight * amplitudes.factor(row) * derivative;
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
    device::PerLane<float> by_pixel;
    device::each_lane([&](int l) {
      const float derivative = target.sums.by_pixel[slot[l]];
      by_pixel[l] = worker.lane(l) < packet.count ? derivative : 0.0F;
    });
    if (worker.any([&](int l) { return by_pixel[l] != 0; })) {
      terms.add(exposed, packet, by_pixel, target.sums);
    }
  }
};

} // namespace exabragg::fit
