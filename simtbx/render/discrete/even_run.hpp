// A Gaussian spot over evenly spaced channels, which needs no exponential for each term.
//
// At j channels from a group's middle, the exponent is a - b j - (slope j)². The first two terms
// make a geometric series. The last is the same in every group, so it can wait for the run's end.
// A lane sums, whole, each group in which it has a term above the cutoff, and no other.
#pragma once

#include "simtbx/render/discrete/pairing.hpp"

#include <climits>

namespace exabragg::render {

struct LinePerLane {
  PerLane<float> peak, slope, centre, remainder;

  EXABRAGG_INLINE void set(int l, const physics::GaussianLine& line) {
    peak[l] = line.peak;
    slope[l] = line.slope;
    centre[l] = line.centre;
    remainder[l] = line.remainder;
  }
  [[nodiscard]] EXABRAGG_INLINE physics::GaussianLine operator[](int l) const {
    return {peak[l], slope[l], centre[l], remainder[l]};
  }
};

class EvenRun {
public:
  using Rows = std::array<PerLane<float>, group_channels>;

  /// How far a group's channel `j` lies from its middle.
  static constexpr EXABRAGG_INLINE float offset(int j) {
    return static_cast<float>(j) - 0.5F * (group_channels - 1);
  }

  /// It needs a spot that suits a LineRun, and whose series stays within float32.
  static EXABRAGG_INLINE bool suits(const Encounter& encounter) {
    constexpr float steepest = 0.9F;
    const Band& band = encounter.band;
    const Vec3f target = encounter.lattice.coarse_metric * encounter.index.as<float>();
    const float farthest =
        physics::root(static_cast<float>(physics::gauss_halvings) * norm2(target)) +
        physics::root(gauss_cutoff);
    return band.spacing > 0 && band.channels.count >= group_channels &&
           farthest * band.spacing < steepest * band.k_low;
  }

  /// The whole groups that hold `channels`.
  static EXABRAGG_INLINE Slice widened(Slice channels) {
    const int first = channels.first & -group_channels;
    return {first, ((channels.end() + group_channels - 1) & -group_channels) - first};
  }

  /// What the runs of one encounter share.
  struct Setting {
    Vec3 target; ///< The reflection, in ρ.
    double first_k, per_spacing;
    float spacing;
    float lowest, highest; ///< No term outside these channels is above the cutoff.

    EXABRAGG_INLINE Setting(const Encounter& encounter, Slice possible)
        : target(encounter.lattice.metric * encounter.index.as<double>()),
          first_k(encounter.exposed.scene.channels[encounter.band.channels.first].k),
          per_spacing(encounter.band.per_spacing), spacing(encounter.band.spacing),
          lowest(static_cast<float>(possible.first)),
          highest(static_cast<float>(possible.end() - 1)) {}
  };

  /// Each lane's line is k times its step, in ρ.
  EXABRAGG_INLINE EvenRun(const Setting setting, const VectorPerLane<double>& steps) {
    each_lane([&](int l) {
      const auto closest = physics::Closest::on(steps[l], setting.target);
      const auto line =
          physics::GaussianLine::at(closest, setting.first_k, setting.per_spacing, setting.spacing);
      lines_.set(l, line);
      const float room = line.peak + gauss_cutoff;
      const float reach =
          physics::root(physics::greater(room, 0.0F)) * physics::reciprocal(line.slope);
      const float from = line.centre - reach;
      const float to = line.centre + reach;
      const auto first = static_cast<int>(
          std::ceil(physics::lesser(physics::greater(from, setting.lowest), 1e3F)));
      const auto last = static_cast<int>(
          std::floor(physics::greater(physics::lesser(to, setting.highest), -1.0F)));
      const bool lit = ((room >= 0) & (first <= last)) != 0;
      first_[l] = lit ? group_of(first) : INT_MAX;
      last_[l] = lit ? group_of(last) : -1;
    });
  }

  /// The groups that any of the worker's lanes has.
  [[nodiscard]] EXABRAGG_INLINE Slice groups(const Worker& worker) const {
    const int last = worker.greatest([&](int l) { return last_[l]; });
    const int first = last < 0 ? 0 : worker.least([&](int l) { return first_[l]; });
    return {first, last + 1 - first};
  }

  /// Σ w F² (L/N)² for each lane. A thread goes through the groups of its own lanes only.
  [[nodiscard]] EXABRAGG_INLINE PerLane<float> sum(const StagedChannels& staged) const {
    const int last = -device::least_in_thread([&](int l) { return -last_[l]; });
    if (!device::on_gpu && last < 0) {
      return {};
    }
    Rows sums{};
    const int first = device::least_in_thread([&](int l) { return first_[l]; });
    const int begin = physics::lesser(first, last + 1);
    float middle = middle_of(begin); // Counting on is quicker than converting, and as exact.
    device::repeat<1>(begin, last + 1, [&](int g, bool /*counts*/) {
      const ChannelScratch::Group group = staged.group(g);
      series<(device::lanes_per_thread > 1)>(g, middle, [&](int j, int l, float term) {
        sums[j][l] = std::fma(group.weights[j], term, sums[j][l]);
      });
      middle += group_channels;
    });
    const Bends bend = bends();
    PerLane<float> total{};
    for (int j = 0; j < group_channels / 2; ++j) {
      each_lane([&](int l) {
        total[l] = std::fma(bend[j][l], sums[j][l] + sums[group_channels - 1 - j][l], total[l]);
      });
    }
    return total;
  }

  /// The factors that the series leaves out, for the first half of a group. The rest mirror them.
  using Bends = std::array<PerLane<float>, group_channels / 2>;
  [[nodiscard]] EXABRAGG_INLINE Bends bends() const {
    Bends result;
    for (int j = 0; j < group_channels / 2; ++j) {
      each_lane([&](int l) {
        const float slope = physics::lesser(lines_.slope[l], 1.0F); // Unlit, it may be anything.
        result[j][l] = physics::power_of_two(-physics::square(offset(j)) * physics::square(slope));
      });
    }
    return result;
  }

  /// Calls use(j, l, term) for each channel of group `g`.
  template <class Use> EXABRAGG_INLINE void for_each_in_series(int g, const Use& use) const {
    series<true>(g, middle_of(g), use);
  }

private:
  /// Unless they are `masked`, all of the thread's lanes must have the group.
  template <bool masked, class Use>
  EXABRAGG_INLINE void series(int g, float middle, const Use& use) const {
    PerLane<float> term;
    PerLane<float> ratio;
    each_lane([&](int l) {
      const bool has = !masked || ((g >= first_[l]) & (g <= last_[l])) != 0;
      const physics::GaussianLine line = lines_[l];
      const float distance = line.distance(middle);
      const float fall = -2 * line.slope * distance;
      const float start = physics::power_of_two(
          std::fma(offset(0), fall, std::fma(-distance, distance, line.peak)));
      term[l] = has ? start : 0;
      ratio[l] = physics::power_of_two(has ? fall : 0);
    });
    for (int j = 0; j < group_channels; ++j) {
      each_lane([&](int l) {
        use(j, l, term[l]);
        term[l] *= ratio[l];
      });
    }
  }

  static EXABRAGG_INLINE float middle_of(int g) {
    return static_cast<float>(g * group_channels) - offset(0);
  }
  static EXABRAGG_INLINE int group_of(int channel) {
    return static_cast<int>(static_cast<unsigned>(channel) / group_channels);
  }

  LinePerLane lines_; ///< Their k is in channels.
  PerLane<int> first_, last_;
};

/// Works like for_each_run(), for an encounter that suits an EvenRun.
template <class Sink>
EXABRAGG_INLINE void for_each_even_run(const Encounter& encounter, Slice possible,
                                       StagedChannels& staged, const Sink& sink) {
  const Uniform<EvenRun::Setting> setting(encounter.worker, {encounter, possible});
  const auto load = [&] { staged.load(encounter, EvenRun::widened(possible)); };
  if constexpr (GatheredPairs::pays) {
    GatheredPairs pairs(encounter);
    pairs.for_each_row(load, [&] { sink(EvenRun(*setting, pairs.steps()), pairs); });
  } else {
    load();
    encounter.for_each_orientation(encounter.k, [&](int orientation) {
      const OwnRays pairs{encounter, orientation};
      sink(EvenRun(*setting, pairs.steps()), pairs);
    });
  }
}

} // namespace exabragg::render
