// Finds the tiles that one kind of term may reach, and shares them out among the workers.
#pragma once

#include "policies/memory_policy.hpp"
#include "simtbx/render/stage.hpp"
#include "simtbx/render/term_kind.hpp"

#include <algorithm>
#include <bit>

namespace exabragg::render {

EXABRAGG_INLINE ExposedPanel panel_of(const Scene& scene, const Tile& tile) {
  return {scene, scene.exposures[tile.shot], scene.panels[tile.box.panel]};
}

template <TermKind Terms, PixelIndexing Indexing> struct LitTiles {
  /// A GPU tests the tiles beforehand, one to a thread. A CPU's workers test those that they take.
  static constexpr bool listed_first = device::on_gpu && Terms::culled;

  Scene scene;
  Indexing indexing;
  Queue* queue;
  Tiles tiles;
  int threads; ///< How many the device runs at once.
  int share_bits = share_bits_for(tiles, threads);

  /// So many workers take a part of each tile.
  [[nodiscard]] EXABRAGG_INLINE int shares() const { return 1 << share_bits; }

  /// Adds a tile to the list, which is in no particular order, if it may be lit.
  EXABRAGG_INLINE void operator()(std::int64_t number) const {
    if (may_be_reached(indexing.tile(number))) {
      tiles.lit[Kokkos::atomic_fetch_add(&queue->listed, std::int64_t{1})] =
          static_cast<std::uint32_t>(number);
    }
  }

  static EXABRAGG_INLINE Terms terms_of(Worker& worker) { return Terms(worker); }

  /// Calls visit(tile, first item) for the packets that fall to this worker.
  template <class Visit>
  EXABRAGG_INLINE void for_each_packet(Worker& worker, const Terms& /*terms*/,
                                       const Visit& visit) const {
    if constexpr (device::on_gpu) {
      take_shares(worker, visit);
    } else {
      take_runs(worker, visit);
    }
  }

private:
  /// A GPU has more workers than an image has lit tiles, so several share a costly tile. Where the
  /// tiles are small and many, most of those would wait for their turn only to find no packet.
  static int share_bits_for(const Tiles& tiles, int threads) {
    constexpr std::int64_t usual_tile_items = 256;
    if (!device::on_gpu || !Terms::costly || tiles.count == 0) {
      return 0;
    }
    const std::int64_t items = std::clamp<std::int64_t>(
        std::max(tiles.mean_items, threads / tiles.count), 1, usual_tile_items);
    return static_cast<int>(std::bit_width(static_cast<unsigned>(items - 1) / device::lanes));
  }

  [[nodiscard]] EXABRAGG_INLINE bool may_be_reached(const Tile& tile) const {
    if constexpr (Terms::culled) {
      return may_be_lit<Terms>(panel_of(scene, tile), tile.box);
    } else {
      return true;
    }
  }

  template <class Visit>
  EXABRAGG_INLINE void take_shares(Worker& worker, const Visit& visit) const {
    const std::int64_t count = listed_first ? queue->listed : tiles.count;
    for (std::int64_t taken = 0; (taken = worker.take(&queue->taken)) < count << share_bits;) {
      const std::int64_t place = taken >> share_bits;
      const Uniform<Tile> tile(worker, indexing.tile(listed_first ? tiles.lit[place] : place));
      for (int first = static_cast<int>(taken & (shares() - 1)) * device::lanes;
           first < tile->items; first += shares() * device::lanes) {
        visit(*tile, first);
      }
    }
  }

  /// A CPU's workers take neighbouring tiles in runs, so that they seldom meet in a cache line of
  /// the queue or the image. The runs shorten towards the end, so that all finish together.
  template <class Visit> void take_runs(Worker& worker, const Visit& visit) const {
    constexpr std::int64_t longest = 32;
    const std::int64_t parts = std::int64_t{8} * threads;
    for (std::int64_t end = 0; end < tiles.count;) {
      const std::int64_t run = std::clamp((tiles.count - end) / parts, std::int64_t{1}, longest);
      const std::int64_t begin = worker.take(&queue->taken, run);
      end = std::min(begin + run, tiles.count);
      for (std::int64_t number = begin; number < end && !scene.stopped_on_cpu(); ++number) {
        if (const Tile tile = indexing.tile(number); may_be_reached(tile)) {
          for (int first = 0; first < tile.items; first += device::lanes) {
            visit(tile, first);
          }
        }
      }
    }
  }
};

} // namespace exabragg::render
