// How a worker adds one reflection's photons in a square of pixels to a Tally.
#pragma once

#include "simtbx/device/fixed_add.hpp"
#include "simtbx/device/items.hpp"
#include "simtbx/render/packet.hpp"
#include "simtbx/render/tally/tally.hpp"
#include "simtbx/spots/projection.hpp"
#include "simtbx/spots/square.hpp"

namespace exabragg::render {

EXABRAGG_INLINE device::FixedPoint sum_of(Tally::Sums& sums, int number) {
  return {sums.limbs.data() + number, Tally::Sums::count};
}

/// One reflection of one of the scene's lattices.
struct ReflectionName {
  int lattice = -1; ///< By default it is no reflection.
  Miller index{};
  spots::SampleFactors factors{}; ///< All are 0 unless its spot has a projection.

  [[nodiscard]] EXABRAGG_INLINE bool exists() const { return lattice >= 0; }
  [[nodiscard]] EXABRAGG_INLINE bool is(const ReflectionName& other) const {
    return lattice == other.lattice && index.x == other.index.x && index.y == other.index.y &&
           index.z == other.index.z && factors.x == other.factors.x &&
           factors.y == other.factors.y && factors.z == other.factors.z;
  }
};

class TallySink {
public:
  static_assert(FullDetector::side == spots::Square::side, "A tile must be a square.");

  EXABRAGG_INLINE TallySink(const Worker& worker, const Tally& tally, const ExposedPanel& exposed,
                            spots::Square square)
      : worker_(worker), tally_(tally), exposed_(exposed), square_(square) {}

  /// for_each_packet(visit) calls visit(packet, photons) for the square's pixels that the
  /// reflection may light. All of a worker's threads call this together.
  template <class ForEachPacket>
  EXABRAGG_INLINE void add(const ReflectionName& name, const ForEachPacket& for_each_packet) const {
    const bool apart = tally_.passages.may_be_two && passes_twice(name);
    for (int side = 0; side < (apart ? 2 : 1); ++side) {
      const Passage passage =
          apart ? (side == 0 ? Passage::entering : Passage::leaving) : Passage::either;
      const bool sums = tally_.shoeboxes.all.empty();
      const Shoebox* shoebox = sums ? nullptr : tally_.shoeboxes.find(key_of(name, passage));
      Moments moments;
      for_each_packet([&](const Packet& packet, PerLane<float> photons) {
        if (apart) {
          keep_only(passage, packet, photons);
        }
        if (sums) {
          moments.add(packet, photons);
        } else if (shoebox != nullptr) {
          add_to_shoebox(*shoebox, packet, photons);
        }
      });
      if (sums) {
        hand_in(name, passage, moments);
      }
    }
  }

private:
  static constexpr int last = spots::Square::side - 1;

  /// Each lane's own, in pixels from the square's corner.
  struct Moments {
    VectorPerLane<float> sums{};
    /// 1 more than the greatest place that is lit, counted from each side of the square.
    PerLane<int> fast_end{}, slow_end{}, fast_rest{}, slow_rest{};

    EXABRAGG_INLINE void add(const Packet& packet, const PerLane<float>& photons) {
      each_lane([&](int l) {
        const int fast = packet.fast[l] & last;
        const int slow = packet.slow[l] & last;
        const Vec3f place{1, static_cast<float>(fast), static_cast<float>(slow)};
        sums.set(l, multiply_add(photons[l], place, sums[l]));
        const int lit = photons[l] > 0 ? -1 : 0;
        fast_end[l] = physics::greater(fast_end[l], (fast + 1) & lit);
        slow_end[l] = physics::greater(slow_end[l], (slow + 1) & lit);
        fast_rest[l] = physics::greater(fast_rest[l], (last + 1 - fast) & lit);
        slow_rest[l] = physics::greater(slow_rest[l], (last + 1 - slow) & lit);
      });
    }
  };

  [[nodiscard]] EXABRAGG_INLINE RowKey key_of(const ReflectionName& name, Passage passage) const {
    const Scene& scene = exposed_.scene;
    return RowKey::of(name.lattice, scene.amplitudes.box.position(name.index), passage,
                      static_cast<int>(&exposed_.panel - scene.panels.data()));
  }

  /// Within a kernel only one lane comes to a pixel, so the sums need no atomics and have one
  /// order.
  EXABRAGG_INLINE void add_to_shoebox(const Shoebox& shoebox, const Packet& packet,
                                      const PerLane<float>& photons) const {
    for (int l = 0; l < device::lanes_per_thread && worker_.lane(l) < packet.count; ++l) {
      if (photons[l] != 0 && shoebox.holds(packet.fast[l], packet.slow[l])) {
        tally_.shoeboxes.photons[shoebox.place(packet.fast[l], packet.slow[l])] += photons[l];
      }
    }
  }

  /// Whether its two spots lie well apart, one on each side of the plane of axis and beam.
  [[nodiscard]] EXABRAGG_INLINE bool passes_twice(const ReflectionName& name) const {
    const Tally::Passages& scan = tally_.passages;
    const Lattice& lattice = exposed_.scene.lattices[name.lattice];
    const Vec3 g = lattice.reciprocal_cell * name.index.as<double>();
    const physics::ScanPath path(g, scan.beam, scan.axis);
    const double speed2 = physics::lesser(path.speed2(0.5 * scan.shortest_A * norm2(g)),
                                          path.speed2(0.5 * scan.longest_A * norm2(g)));
    return speed2 > physics::square(Tally::Passages::least_sine * norm(g) + lattice.spots.radius);
  }

  EXABRAGG_INLINE void keep_only(Passage passage, const Packet& packet,
                                 PerLane<float>& photons) const {
    const Vec3 across = cross(tally_.passages.beam, tally_.passages.axis);
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      const double rise =
          dot(exposed_.point(packet.fast[l] + 0.5, packet.slow[l] + 0.5, 0), across);
      photons[l] = (rise < 0) == (passage == Passage::entering) ? photons[l] : 0;
    }
  }

  EXABRAGG_INLINE void hand_in(const ReflectionName& name, Passage passage,
                               const Moments& moments) const {
    const auto greatest = [&](const PerLane<int>& values) {
      return worker_.greatest([&](int l) { return values[l]; });
    };
    const int fast_end = greatest(moments.fast_end);
    if (fast_end == 0) {
      return;
    }
    const int slow_end = greatest(moments.slow_end);
    const int fast_rest = greatest(moments.fast_rest);
    const int slow_rest = greatest(moments.slow_rest);
    const Vec3 photons = worker_.sum_over_lanes(moments.sums).as<double>();
    if (worker_.thread() != 0) {
      return;
    }
    const double per_photon =
        tally_.per_photon / exposed_.scene.lattices[name.lattice].debye_waller(name.index);
    const Vec3 own = per_photon * photons;
    Tally::Sums* sums = sums_of(key_of(name, passage), per_photon);
    if (sums == nullptr) {
      return;
    }
    const int fast = square_.fast();
    const int slow = square_.slow();
    constexpr int beyond = limits::panel_side - spots::Square::side;
    Kokkos::atomic_fetch_max(&sums->fast_end, fast + fast_end);
    Kokkos::atomic_fetch_max(&sums->slow_end, slow + slow_end);
    Kokkos::atomic_fetch_max(&sums->fast_rest, beyond - fast + fast_rest);
    Kokkos::atomic_fetch_max(&sums->slow_rest, beyond - slow + slow_rest);
    const Vec3 terms{own.x, std::fma(own.x, fast + 0.5, own.y), std::fma(own.x, slow + 0.5, own.z)};
    for (int i = 0; i < 3; ++i) {
      // In this unit, no term is too large.
      device::try_to_add(sum_of(*sums, i), terms[i]);
      if (name.factors.x > 0) {
        device::try_to_add(sum_of(*sums, 3 + i), own.x * name.factors[i]);
      }
    }
  }

  /// Null if the tally is full.
  [[nodiscard]] EXABRAGG_INLINE Tally::Sums* sums_of(RowKey key, double per_photon) const {
    constexpr std::uint64_t golden = 0x9E3779B97F4A7C15;
    auto slot =
        static_cast<std::int64_t>((key.bits ^ key.bits >> 29) * golden >> (64 - tally_.slot_bits));
    // The rows fill at most three quarters of the slots, so the search ends.
    for (std::uint32_t begun = 0;; slot = (slot + 1) & (tally_.slot_count() - 1)) {
      std::uint32_t seen = device::shared_value(tally_.slots[slot]);
      if (seen == 0) {
        begun = begun == 0 ? begin_row(key, per_photon) : begun;
        if (begun == 0) {
          return nullptr;
        }
        seen = Kokkos::atomic_compare_exchange(&tally_.slots[slot], seen, begun);
        if (seen == 0) {
          return &tally_.sums[begun - 1];
        }
      }
      if (device::shared_value(tally_.sums[seen - 1].key.bits) == key.bits) {
        return &tally_.sums[seen - 1];
      }
    }
  }

  /// Gives what a slot holds for a new row, or 0 if the tally is full.
  [[nodiscard]] EXABRAGG_INLINE std::uint32_t begin_row(RowKey key, double per_photon) const {
    const std::int64_t row = Kokkos::atomic_fetch_add(&tally_.counts->rows, std::int64_t{1});
    if (row >= tally_.most_rows()) {
      return 0;
    }
    tally_.sums[row].key = key;
    tally_.sums[row].per_photon = per_photon;
    Kokkos::memory_fence(); // Whoever finds the slot must see the key.
    return static_cast<std::uint32_t>(row + 1);
  }

  const Worker& worker_;
  const Tally& tally_;
  const ExposedPanel& exposed_;
  spots::Square square_;
};

} // namespace exabragg::render
