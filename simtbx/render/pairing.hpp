// Gives each lane a ray and an orientation to sum a run for. A spot lights only some of a packet's
// pixels in each orientation, so a wide worker gathers the lit pairs into full rows. Either way a
// ray gets the sums of its runs in the order of the orientations, and so with the same bits.
#pragma once

#include "simtbx/render/staged_channels.hpp"

#include <bit>

namespace exabragg::render {

/// Each lane keeps its own ray, and all have one orientation.
struct OwnRays {
  const Encounter& encounter;
  int shared_orientation;

  [[nodiscard]] EXABRAGG_INLINE int orientation(int /*l*/) const { return shared_orientation; }
  /// Each lane's line is k times this, in ρ.
  [[nodiscard]] EXABRAGG_INLINE VectorPerLane<double> steps() const {
    const Mat3 metric = encounter.lattice.metric;
    VectorPerLane<double> result = encounter.steps(shared_orientation);
    each_lane([&](int l) { result.set(l, metric * result[l]); });
    return result;
  }
  /// From a value for each ray, the value for each lane.
  static EXABRAGG_INLINE PerLane<float> of_rays(const PerLane<float>& values) { return values; }
  /// Adds each lane's part to the sum of its ray.
  static EXABRAGG_INLINE void add_to_rays(const PerLane<float>& parts, PerLane<double>& sums) {
    each_lane([&](int l) { sums[l] += parts[l]; });
  }
};

struct PairScratch : ChannelScratch {
  /// So many orientations are in hand at a time.
  static constexpr int turns = 32;
  template <class T> using ByTurn = std::array<T, turns>;
  template <class T> using ByRay = std::array<T, device::lanes>;

  ByTurn<device::Staged> targets;       ///< Where the reflection lies in ρ.
  std::array<ByTurn<double>, 9> to_rho; ///< The metric times the orientation, by element.
  ByRay<Vec3> deflections;
  ByRay<float> of_rays;
  /// Each is a ray's number times `turns`, plus its turn; and then the bits of that run's sum.
  std::array<std::uint32_t, std::size_t{turns} * device::lanes> pairs;
};

/// The pairs in which a Gaussian spot may be above its cutoff, listed ray by ray and served a row
/// at a time. It has the members of OwnRays. The worker must have been launched with a PairScratch.
class GatheredPairs {
public:
  /// With fewer lanes, gathering costs what it saves.
  static constexpr bool pays = device::lanes >= PairScratch::turns;

  EXABRAGG_INLINE explicit GatheredPairs(const Encounter& encounter)
      : encounter_(encounter), worker_(encounter.worker), scratch_(worker_.scratch<PairScratch>()) {
  }

  /// Calls visit() for each row, and prepare() before each run of rows.
  template <class Prepare, class Visit>
  EXABRAGG_INLINE void for_each_row(const Prepare& prepare, const Visit& visit) {
    const Slice orientations = encounter_.cluster.orientations;
    for (first_ = orientations.first;
         first_ < orientations.end() && !encounter_.exposed.scene.stopped_on_cpu();
         first_ += turns) {
      const Turns near = stage_turns();
      if (near == 0 || !list(lit_among(near))) {
        continue;
      }
      prepare();
      for (row_ = 0; row_ < count_; row_ += device::lanes) {
        // Lanes beyond the list repeat its last pair.
        for (int l = 0; l < device::lanes_per_thread; ++l) {
          pair_[l] = scratch_.pairs[physics::lesser(row_ + worker_.lane(l), count_ - 1)];
        }
        worker_.barrier();
        visit();
      }
    }
  }

  [[nodiscard]] EXABRAGG_INLINE int orientation(int l) const {
    return first_ + static_cast<int>(pair_[l] % turns);
  }

  [[nodiscard]] EXABRAGG_INLINE VectorPerLane<double> steps() const {
    VectorPerLane<double> result;
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      const auto row = [&](int first) {
        const auto element = [&](int i) { return scratch_.to_rho[i][pair_[l] % turns]; };
        return Vec3{element(first), element(first + 1), element(first + 2)};
      };
      result.set(l, Mat3{row(0), row(3), row(6)} * scratch_.deflections[pair_[l] / turns]);
    }
    return result;
  }

  [[nodiscard]] EXABRAGG_INLINE PerLane<float> of_rays(PerLane<float> values) const {
    if (row_ == 0) {
      each_lane([&](int l) { scratch_.of_rays[worker_.lane(l)] = values[l]; });
      worker_.barrier();
    }
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      values[l] = row_ + worker_.lane(l) < count_ ? scratch_.of_rays[pair_[l] / turns] : 0;
    }
    return values;
  }

  EXABRAGG_INLINE void add_to_rays(const PerLane<float>& parts, PerLane<double>& sums) const {
    each_lane([&](int l) {
      scratch_.pairs[row_ + worker_.lane(l)] = std::bit_cast<std::uint32_t>(parts[l]);
    });
    if (row_ + device::lanes < count_) {
      return;
    }
    worker_.barrier();
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      device::repeat<1>(own_[l].first, own_[l].end(), [&](int place, bool /*counts*/) {
        sums[l] += std::bit_cast<float>(scratch_.pairs[place]);
      });
    }
  }

private:
  static constexpr int turns = PairScratch::turns;
  using Turns = std::uint32_t; ///< This has a bit for each.

  /// Stages those of the orientations in hand in which any ray may meet the reflection.
  EXABRAGG_INLINE Turns stage_turns() {
    const OrientationTest test = encounter_.orientation_test(encounter_.k);
    const Slice in_hand = encounter_.cluster.orientations.within({first_, turns});
    const auto indices = [&](int l) {
      const int i = physics::lesser(first_ + worker_.lane(l), in_hand.end() - 1);
      return test.indices(i & -CoarseOrientations::count, i & (CoarseOrientations::count - 1));
    };
    const device::LaneBits near = worker_.vote(
        [&](int l) { return worker_.lane(l) < in_hand.count && test.passes(indices(l)); });
    if (near == 0) {
      return 0;
    }
    const Mat3 metric = encounter_.lattice.metric;
    const Vec3f unmoved = encounter_.cluster.centre * test.middle;
    worker_.barrier();
    worker_.rank_among(near, [&](int l, int /*rank*/) {
      const int turn = worker_.lane(l);
      scratch_.targets[turn].at = metric.as<float>() * (test.target - (indices(l) - unmoved));
      const Mat3 to_rho = metric * encounter_.exposed.scene.orientations[first_ + turn];
      for (int i = 0; i < 9; ++i) {
        scratch_.to_rho[i][turn] = to_rho[i / 3][i % 3];
      }
    });
    worker_.barrier();
    return static_cast<Turns>(near);
  }

  /// In the cluster's middle orientation, a ray's line in ρ is k times a step. Another orientation
  /// moves that line as it moves the middle ray's middle point, but for what `doubt` allows.
  [[nodiscard]] EXABRAGG_INLINE PerLane<Turns> lit_among(Turns near) const {
    const Mat3f metric = encounter_.lattice.metric.as<float>();
    const Cluster& cluster = encounter_.cluster;
    const Interval k = encounter_.k;
    const Vec3f middle = encounter_.orientation_test(k).middle;
    const float radius =
        1.001F * physics::root(gauss_cutoff / static_cast<float>(physics::gauss_halvings));
    const VectorPerLane<double> deflections = encounter_.deflections();
    VectorPerLane<float> steps;
    PerLane<float> per_step2;
    PerLane<float> reach2;
    each_lane([&](int l) {
      scratch_.deflections[worker_.lane(l)] = deflections[l];
      const Vec3f deflection = deflections[l].as<float>();
      const Vec3f astray = multiply_add(0.5F * (k.high - k.low), absolute(deflection),
                                        absolute(0.5F * (k.high + k.low) * deflection - middle));
      const Vec3f doubt =
          multiply_add(2e-6F * k.high, encounter_.lattice.edges_A, cluster.deviation * astray);
      const Mat3f sizes{absolute(metric.x), absolute(metric.y), absolute(metric.z)};
      const float reach = radius + physics::root(norm2(sizes * doubt));
      steps.set(l, metric * (cluster.centre * deflection));
      per_step2[l] = physics::reciprocal(norm2(steps[l]) + 1e-30F);
      reach2[l] = encounter_.served.holds(worker_.lane(l)) ? reach * reach : -1.0F;
    });
    PerLane<Turns> lit{};
    for (; near != 0; near &= near - 1) {
      const Vec3f target = scratch_.targets[device::lowest_bit(near)].at;
      each_lane([&](int l) {
        const float closest = dot(steps[l], target) * per_step2[l];
        const float within = physics::lesser(physics::greater(closest, k.low), k.high);
        lit[l] |= norm2(multiply_add(-within, steps[l], target)) <= reach2[l] ? near & -near : 0;
      });
    }
    return lit;
  }

  /// Lists the pairs, and says whether there are any.
  EXABRAGG_INLINE bool list(const PerLane<Turns>& lit) {
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      own_[l] = {0, device::bit_count(lit[l])};
    }
    // A vote on each binary digit of the rays' counts adds those up.
    count_ = 0;
    for (int digit = 1; digit <= turns; digit *= 2) {
      const device::LaneBits have =
          worker_.vote([&](int l) { return (own_[l].count & digit) != 0; });
      count_ += digit * device::bit_count(have);
      for (int l = 0; l < device::lanes_per_thread; ++l) {
        own_[l].first +=
            digit * device::bit_count(have & ((device::LaneBits{1} << worker_.lane(l)) - 1));
      }
    }
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      int place = own_[l].first;
      for (Turns left = lit[l]; left != 0; left &= left - 1) {
        scratch_.pairs[place++] = worker_.lane(l) * turns + device::lowest_bit(left);
      }
    }
    worker_.barrier();
    return count_ > 0;
  }

  const Encounter& encounter_;
  const Worker& worker_;
  PairScratch& scratch_;

  int first_ = 0; ///< This is the first of the orientations in hand.
  int count_ = 0, row_ = 0;
  PerLane<Slice> own_; ///< Where each ray's pairs are in the list.
  PerLane<std::uint32_t> pair_;
};

} // namespace exabragg::render
