// Turns a tally's sums into rows.
#include "simtbx/device/items.hpp"
#include "simtbx/render/tally/sink.hpp"

namespace exabragg::render {
namespace {

/// A worker's threads take each row `together`, or else each lane takes one.
template <bool together> struct FinishRows {
  static constexpr int registers = 168;
  static constexpr int taken = together ? 1 : device::lanes;

  Tally tally;
  physics::Rocking rocking;
  RowsOut out;

  EXABRAGG_INLINE void operator()(const Worker& worker) const {
    const std::int64_t begun = tally.counts->rows;
    const std::int64_t all = physics::lesser(begun, tally.most_rows());
    for (std::int64_t first = 0; (first = worker.take(&tally.counts->finished, taken)) <= all;) {
      if (first == 0 && worker.thread() == 0) {
        *out.count = begun;
      }
      const bool wanted = begun == all && !worker.sees(out.stopped);
      finish(worker, {first, physics::lesser(first + taken, all)}, wanted);
    }
  }

  struct Numbers {
    std::int64_t first, end;
  };
  EXABRAGG_INLINE void finish(const Worker& worker, Numbers numbers, bool wanted) const {
    if constexpr (together) {
      for (std::int64_t number = numbers.first; number < numbers.end; ++number) {
        const double partiality =
            wanted ? partiality_of(device::WorkersThreads{worker}, number) : 0;
        worker.barrier();
        if (worker.thread() == 0) {
          move_row(number, wanted, partiality);
        }
      }
    } else {
      for (int l = 0; l < device::lanes_per_thread && numbers.first + worker.lane(l) < numbers.end;
           ++l) {
        const std::int64_t number = numbers.first + worker.lane(l);
        move_row(number, wanted, wanted ? partiality_of(physics::OneThread{}, number) : 0);
      }
    }
  }

  [[nodiscard]] EXABRAGG_INLINE Miller index_of(RowKey key) const {
    const Miller size = out.indices.high - out.indices.low + Miller{1, 1, 1};
    const int column = key.position() / size.z;
    return out.indices.low + Miller{column / size.y, column % size.y, key.position() % size.z};
  }

  template <class Threads>
  [[nodiscard]] EXABRAGG_INLINE double partiality_of(Threads threads, std::int64_t number) const {
    const RowKey key = tally.sums[number].key;
    return physics::ReflectionCurve<Threads>(threads, rocking, key.lattice(), index_of(key))
        .partiality(key.passage() != Passage::leaving, key.passage() != Passage::entering);
  }

  /// Leaves its sums at 0.
  EXABRAGG_INLINE void move_row(std::int64_t number, bool wanted, double partiality) const {
    Tally::Sums& sums = tally.sums[number];
    if (wanted) {
      out.rows[number] = {sums.key, row_of(sums, partiality)};
    }
    sums = {};
  }

  [[nodiscard]] EXABRAGG_INLINE ReflectionRow row_of(Tally::Sums& sums, double partiality) const {
    const RowKey key = sums.key;
    const double photons = sum_of(sums, 0).value();
    return {0,
            key.lattice(),
            index_of(key),
            {key.panel(), limits::panel_side - sums.fast_rest, sums.fast_end,
             limits::panel_side - sums.slow_rest, sums.slow_end},
            {sum_of(sums, 1).value() / photons, sum_of(sums, 2).value() / photons},
            photons / sums.per_photon,
            partiality,
            sum_of(sums, 3).value() / photons,
            sum_of(sums, 4).value() / photons,
            sum_of(sums, 5).value() / photons};
  }
};

template <bool together> void launch(const FinishRows<together>& finish) {
  device::launch_workers<FinishRows<together>::registers>("exabragg::finish rows", finish);
}

} // namespace

void finish_rows(const Tally& tally, const physics::Rocking& rocking, const RowsOut& out) {
  constexpr std::size_t many_pairs = 16;
  if (rocking.rotations.size() * rocking.pencils.size() >= many_pairs * rocking.lattices.size()) {
    launch<true>({tally, rocking, out});
  } else {
    launch<false>({tally, rocking, out});
  }
}

} // namespace exabragg::render
