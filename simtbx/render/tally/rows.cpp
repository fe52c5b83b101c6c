// Turns a tally's sums into rows, with a lane for each.
#include "simtbx/render/tally/sink.hpp"

namespace exabragg::render {
namespace {

struct FinishRows {
  static constexpr int registers = 168;

  Tally tally;
  physics::Rocking rocking;
  MillerBox indices;
  std::int64_t* count;
  KeyedRow* rows;

  EXABRAGG_INLINE void operator()(const Worker& worker) const {
    const std::int64_t all = tally.counts->rows;
    for (std::int64_t first = 0;
         (first = worker.take(&tally.counts->finished, device::lanes)) <= all;) {
      if (first == 0 && worker.thread() == 0) {
        *count = all;
      }
      for (int l = 0; l < device::lanes_per_thread && first + worker.lane(l) < all; ++l) {
        const std::int64_t number = first + worker.lane(l);
        const std::uint32_t slot = tally.used[number];
        if (all <= tally.most_rows()) {
          const RowKey key{tally.keys[slot]};
          rows[number] = {key, row_of(key, tally.sums[slot])};
        }
        tally.keys[slot] = 0;
        tally.sums[slot] = {};
      }
    }
  }

  [[nodiscard]] EXABRAGG_INLINE ReflectionRow row_of(RowKey key, Tally::Sums& sums) const {
    const Miller size = indices.high - indices.low + Miller{1, 1, 1};
    const int column = key.position() / size.z;
    const Miller index =
        indices.low + Miller{column / size.y, column % size.y, key.position() % size.z};
    const double photons = sum_of(sums, 0).value();
    return {0,
            key.lattice(),
            index,
            {key.panel(), limits::panel_side - sums.fast_rest, sums.fast_end,
             limits::panel_side - sums.slow_rest, sums.slow_end},
            {sum_of(sums, 1).value() / photons, sum_of(sums, 2).value() / photons},
            photons / sums.per_photon,
            physics::ReflectionCurve(rocking, key.lattice(), index)
                .partiality(key.passage() != Passage::leaving, key.passage() != Passage::entering)};
  }
};

} // namespace

void finish_rows(const Tally& tally, const physics::Rocking& rocking, const MillerBox& indices,
                 std::int64_t* count, KeyedRow* rows) {
  device::launch_workers<FinishRows::registers>("exabragg::finish rows",
                                                FinishRows{tally, rocking, indices, count, rows});
}

} // namespace exabragg::render
