// Bragg spots in the default mode: Σ w F² L² over the terms that culling leaves. Offsets from a
// reflection are formed in float64; profiles and the sum over a band's channels are float32.
#pragma once

#include "simtbx/render/traversal.hpp"

namespace exabragg::render {

static_assert(band_channels <= device::staged_entries);

template <Shape shape> class Spots {
public:
  static constexpr const char* label = "exabragg::spots";
  static constexpr bool culled = true;
  static constexpr bool costly = true;

  static EXABRAGG_INLINE bool apply_to(const Lattice& lattice) { return lattice.shape == shape; }
  static EXABRAGG_INLINE Demand demand(const Lattice& lattice) { return {lattice.spots, 0, true}; }

  EXABRAGG_INLINE explicit Spots(Worker& worker) : worker_(worker) {}

  EXABRAGG_INLINE void add(const View& view, const Packet& packet, PerLane<double>& photons) {
    traverse<Spots>(view, packet, [&](const Encounter& encounter) {
      const Lattice& lattice = encounter.lattice;
      const Vec3 g = lattice.reciprocal_cell * encounter.index.as<double>();
      const bool by_line = is_smooth(view, encounter, g);
      const PerLane<double> k_limit = wavenumber_limits(view, encounter);
      PerLane<double> sum{};
      for_each_orientation(view.scene, encounter, lattice.spots, encounter.k,
                           [&](const Mat3& orientation, Interval k) {
                             stage(view.scene, encounter);
                             const PerLane<float> part =
                                 by_line ? sum_along_line(view.scene, encounter, orientation)
                                         : sum_each_term(view, encounter, orientation, k, k_limit);
                             Worker::each([&](int l) { sum[l] += part[l]; });
                           });
      const double factor = lattice.spot_factor * physics::debye_waller(lattice.b_factor_A2, g);
      Worker::each([&](int l) { photons[l] += factor * encounter.weight[l] * sum[l]; });
    });
  }

private:
  /// Whether the spot is a Gaussian that fades before any hard edge, with a spectrum to follow.
  static EXABRAGG_INLINE bool is_smooth(const View& view, const Encounter& encounter, Vec3 g) {
    const Support& support = encounter.lattice.spots;
    const double within = view.exposure.q_max * (1 - encounter.lattice.distortion) - support.radius;
    return shape == Shape::gauss && encounter.band.channels.count > 2 &&
           support.half_width.x < 0.5F && support.half_width.y < 0.5F &&
           support.half_width.z < 0.5F && within > 0 && norm2(g) < within * within;
  }

  /// Stages each channel's k, as a sum of two floats, and its w F², unless they are there.
  EXABRAGG_INLINE void stage(const Scene& scene, const Encounter& encounter) {
    const Slice channels = encounter.band.channels;
    const Miller index = encounter.index;
    if (channels.first == staged_channel_ && index.x == staged_index_.x &&
        index.y == staged_index_.y && index.z == staged_index_.z) {
      return;
    }
    staged_channel_ = channels.first;
    staged_index_ = index;
    const int row = scene.amplitudes.row(index);
    worker_.stage(channels.count, [&](int i) {
      const double k = scene.channels[channels.first + i].k;
      const auto high = static_cast<float>(k);
      return device::Staged{{high, static_cast<float>(k - high), 0},
                            static_cast<float>(scene.weighted_intensity(row, channels.first + i))};
    });
  }

  EXABRAGG_INLINE PerLane<float> sum_each_term(const View& view, const Encounter& encounter,
                                               const Mat3& orientation, Interval k,
                                               const PerLane<double>& k_limit) const {
    const Band& band = encounter.band;
    const Slice channels = view.scene.channels_in(band, band.bin(k.low), band.bin(k.high));
    const Mat3 metric = encounter.lattice.metric;
    VectorPerLane<double> step;
    Worker::each([&](int l) { step.set(l, orientation * encounter.deflection[l]); });
    PerLane<float> sum{};
    for (int i = channels.first; i < channels.end(); ++i) {
      const double at_k = view.scene.channels[band.channels.first + i].k;
      const float weight = worker_.staged(i).weight;
      Worker::each([&](int l) {
        const Vec3 offset = encounter.offset(at_k, step[l]);
        const float profile = physics::spot_profile<shape>(metric, offset, gauss_cutoff);
        const bool counts = (at_k <= k_limit[l]) && physics::is_nearest(offset);
        sum[l] = std::fma(weight, counts ? profile : 0.0F, sum[l]);
      });
    }
    return sum;
  }

  EXABRAGG_INLINE PerLane<float> sum_along_line(const Scene& scene, const Encounter& encounter,
                                                const Mat3& orientation) const {
    using physics::GaussianLine;
    const Band& band = encounter.band;
    const Mat3& metric = encounter.lattice.metric;
    const Vec3 target = metric * encounter.index.as<double>();
    PerLane<float> peak;
    PerLane<float> slope;
    PerLane<float> centre;
    PerLane<float> remainder;
    PerLane<int> low;
    PerLane<int> high;
    Worker::each([&](int l) {
      const auto line =
          GaussianLine::through(metric * (orientation * encounter.deflection[l]), target);
      peak[l] = line.peak;
      slope[l] = line.slope;
      centre[l] = line.centre;
      remainder[l] = line.remainder;
      const float room = line.peak + gauss_cutoff;
      const float reach =
          physics::root(physics::greater(room, 0.0F) + 1e-4F) * physics::reciprocal(line.slope) +
          3e-7F * std::fabs(line.centre);
      const bool lit =
          (room > 0) & (line.centre - reach <= band.k_high) & (line.centre + reach >= band.k_low);
      const int from = band.bin(line.centre - reach);
      const int to = band.bin(line.centre + reach);
      low[l] = lit ? from : INT_MAX;
      high[l] = lit ? to : -1;
    });
    PerLane<float> sum{};
    const int last_bin = Worker::greatest([&](int l) { return high[l]; });
    if (last_bin < 0) {
      return sum;
    }
    const Slice channels =
        scene.channels_in(band, Worker::least([&](int l) { return low[l]; }), last_bin);
    for (int i = channels.first; i < channels.end(); ++i) {
      const device::Staged channel = worker_.staged(i);
      Worker::each([&](int l) {
        const GaussianLine line{peak[l], slope[l], centre[l], remainder[l]};
        const float exponent = line.exponent(channel.at.x, channel.at.y);
        sum[l] = std::fma(channel.weight, physics::gauss_profile(exponent, gauss_cutoff), sum[l]);
      });
    }
    return sum;
  }

  Worker& worker_;
  int staged_channel_ = -1;
  Miller staged_index_{};
};

} // namespace exabragg::render
