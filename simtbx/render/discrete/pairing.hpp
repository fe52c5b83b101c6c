// Gives each lane a ray and an orientation to sum a run for. A spot lights only some of a packet's
// pixels in each orientation, so a wide worker gathers the lit pairs into full rows. Either way a
// ray gets the sums of its runs in the order of the orientations, and so with the same bits.
#pragma once

#include "simtbx/render/discrete/staged_channels.hpp"

#include <bit>

namespace exabragg::render {

/// Each lane keeps its own ray, and all have one orientation.
struct OwnRays {
  const Encounter& encounter;
  int shared_orientation;

  /// From a matrix for each of the scene's orientations, each lane's own times its vector.
  [[nodiscard]] EXABRAGG_INLINE VectorPerLane<float> times(std::span<const Mat3f> matrices,
                                                           VectorPerLane<float> vectors) const {
    const Mat3f matrix = matrices[shared_orientation];
    each_lane([&](int l) { vectors.set(l, matrix * vectors[l]); });
    return vectors;
  }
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

  // These three have the orientations in which any ray may meet the reflection.
  ByTurn<int> orientations;
  ByTurn<device::Staged>
      shifts; ///< How far each moves the reflection in ρ, and the square of that.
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
      const int near = stage_turns();
      if (near == 0 || !list(lit_among(near))) {
        continue;
      }
      stage_rows(near);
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

  [[nodiscard]] EXABRAGG_INLINE VectorPerLane<float> times(std::span<const Mat3f> matrices,
                                                           VectorPerLane<float> vectors) const {
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      vectors.set(l, matrices[scratch_.orientations[pair_[l] % turns]] * vectors[l]);
    }
    return vectors;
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
  using Turns = std::uint32_t; ///< A bit for each.
  /// A square that is subtracted is taken as this much of itself, which covers its rounding.
  static constexpr float sure = 1 - 4e-6F;

  /// Stages those of the orientations in hand in which any ray may meet the reflection, and gives
  /// their number.
  EXABRAGG_INLINE int stage_turns() {
    const OrientationTest test = encounter_.orientation_test(encounter_.k);
    const Slice in_hand = encounter_.cluster.orientations.within({first_, turns});
    VectorPerLane<float> indices;
    const device::LaneBits near = worker_.vote([&](int l) {
      const int i = physics::lesser(first_ + worker_.lane(l), in_hand.end() - 1);
      indices.set(
          l, test.indices(i & -CoarseOrientations::count, i & (CoarseOrientations::count - 1)));
      return worker_.lane(l) < in_hand.count && test.passes(indices[l]);
    });
    const Vec3f unmoved = encounter_.cluster.centre * test.middle;
    worker_.barrier();
    worker_.rank_among(near, [&](int l, int turn) {
      const Vec3f shift = encounter_.lattice.coarse_metric * (unmoved - indices[l]);
      scratch_.orientations[turn] = first_ + worker_.lane(l);
      scratch_.shifts[turn] = {shift, sure * norm2(shift)};
    });
    worker_.barrier();
    return device::bit_count(near);
  }

  /// In the cluster's middle orientation, a ray's line in ρ is k times a step. Another orientation
  /// moves that line as it moves the middle ray's middle point, but for what `doubt` allows.
  [[nodiscard]] EXABRAGG_INLINE PerLane<Turns> lit_among(int near) const {
    const Mat3f metric = encounter_.lattice.coarse_metric;
    const Mat3f sizes{absolute(metric.x), absolute(metric.y), absolute(metric.z)};
    const Cluster& cluster = encounter_.cluster;
    const float k = 0.5F * (encounter_.k.low + encounter_.k.high);
    const float half_span = 0.5F * (encounter_.k.high - encounter_.k.low);
    const Vec3f middle = k * encounter_.approach.deflection;
    const Vec3f target = metric * encounter_.index.as<float>();
    const Vec3f rounding = 3e-6F * encounter_.k.high * encounter_.lattice.edges_A;
    const VectorPerLane<double> deflections = encounter_.deflections();
    // The unmoved reflection lies `across` from the line, and `along` it from its middle.
    VectorPerLane<float> direction;
    VectorPerLane<float> twice_across;
    PerLane<float> along;
    PerLane<float> room_across;
    PerLane<float> room_along;
    each_lane([&](int l) {
      const Vec3f deflection = deflections[l].as<float>();
      const Vec3f astray =
          multiply_add(half_span, absolute(deflection), absolute(k * deflection - middle));
      const Vec3f doubt = sizes * (rounding + cluster.deviation * astray);
      const float reach = gauss_reach + physics::root(norm2(doubt));
      const Vec3f step = metric * (cluster.centre * deflection);
      const float per_length = physics::inverse_root(norm2(step) + 1e-30F);
      const Vec3f offset = multiply_add(-k, step, target);
      direction.set(l, per_length * step);
      along[l] = dot(direction[l], offset);
      const Vec3f across = multiply_add(-along[l], direction[l], offset);
      twice_across.set(l, 2.0F * across);
      room_across[l] = reach * reach - sure * norm2(across);
      const float half_length = half_span * norm2(step) * per_length;
      room_along[l] = encounter_.served.holds(worker_.lane(l)) ? half_length + reach : -1.0F;
    });
    PerLane<Turns> lit{};
    device::repeat<4>(0, near, [&](int turn, bool /*counts*/) {
      const device::Staged shift = scratch_.shifts[turn];
      each_lane([&](int l) {
        const float further = dot(direction[l], shift.at);
        const float wider =
            std::fma(-further, further, shift.weight + dot(twice_across[l], shift.at));
        const bool met =
            ((wider <= room_across[l]) & (std::fabs(along[l] + further) <= room_along[l])) != 0;
        lit[l] |= met ? Turns{1} << turn : 0;
      });
    });
    return lit;
  }

  /// Stages what steps() needs. The barrier before a row makes it seen.
  EXABRAGG_INLINE void stage_rows(int near) {
    const Mat3 metric = encounter_.lattice.metric;
    const VectorPerLane<double> deflections = encounter_.deflections();
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      const int lane = worker_.lane(l);
      scratch_.deflections[lane] = deflections[l];
      if (lane < near) {
        const Mat3 to_rho =
            metric * encounter_.exposed.scene.orientations[scratch_.orientations[lane]];
        for (int i = 0; i < 9; ++i) {
          scratch_.to_rho[i][lane] = to_rho[i / 3][i % 3];
        }
      }
    }
  }

  /// Lists the pairs, and says whether there are any.
  EXABRAGG_INLINE bool list(const PerLane<Turns>& lit) {
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      own_[l] = {0, device::bit_count(lit[l])};
    }
    if (!worker_.any([&](int l) { return lit[l] != 0; })) {
      return false;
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
    return true;
  }

  const Encounter& encounter_;
  const Worker& worker_;
  PairScratch& scratch_;

  int first_ = 0; ///< The first of the orientations in hand.
  int count_ = 0, row_ = 0;
  PerLane<Slice> own_; ///< Where each ray's pairs are in the list.
  PerLane<std::uint32_t> pair_;
};

} // namespace exabragg::render
