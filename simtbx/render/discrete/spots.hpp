// Bragg spots in the default mode: Σ w F² L² over the terms that culling leaves. The sum over a
// band's channels is float32, and all others are float64.
#pragma once

#include "simtbx/render/discrete/runs.hpp"
#include "simtbx/render/discrete/traversal.hpp"

namespace exabragg::render {

template <Shape shape> class Spots {
public:
  static constexpr const char* label = "exabragg::spots";
  static constexpr bool culled = true;
  static constexpr bool costly = true;
  static constexpr int registers = 128;

  using Scratch =
      std::conditional_t<shape == Shape::gauss && GatheredPairs::pays, PairScratch, ChannelScratch>;

  static EXABRAGG_INLINE bool apply_to(const Lattice& lattice) {
    return lattice.shape == shape && !lattice.continuous() && lattice.spot_factor > 0;
  }
  static EXABRAGG_INLINE Demand demand(const Lattice& lattice) { return {lattice.spots, 0, true}; }

  EXABRAGG_INLINE explicit Spots(Worker& worker) : worker_(worker), staged_(worker) {}

  EXABRAGG_INLINE void add(const ExposedPanel& exposed, const Packet& packet,
                           PerLane<double>& photons) {
    traverse<Spots>(worker_, exposed, packet, [&](const Encounter& encounter) {
      const PerLane<double> added = photons_of(encounter);
      each_lane([&](int l) { photons[l] += added[l]; });
    });
  }

protected:
  EXABRAGG_INLINE PerLane<double> photons_of(const Encounter& encounter) {
    PerLane<double> sum{};
    bool met = false;
    for_each_run<shape>(encounter, staged_, [&](const auto& run, const auto& pairs) {
      pairs.add_to_rays(sum_of(run), sum);
      met = true;
    });
    if (met) {
      const double factor =
          encounter.lattice.spot_factor * encounter.lattice.debye_waller(encounter.index);
      const PerLane<double> weights = encounter.weights();
      each_lane([&](int l) { sum[l] *= factor * weights[l]; });
    }
    return sum;
  }

private:
  [[nodiscard]] EXABRAGG_INLINE PerLane<float> sum_of(const EvenRun& run) const {
    return run.sum(staged_);
  }

  template <class Run> [[nodiscard]] EXABRAGG_INLINE PerLane<float> sum_of(const Run& run) const {
    PerLane<float> sum{};
    device::repeat<Run::batch>(run.channels.first, run.channels.end(), [&](int i, bool counts) {
      const device::Staged channel = staged_[i];
      const float weight = counts ? channel.weight : 0;
      each_lane([&](int l) { sum[l] = std::fma(weight, run.profile(l, i, channel), sum[l]); });
    });
    return sum;
  }

  Worker& worker_;
  StagedChannels staged_;
};

} // namespace exabragg::render
