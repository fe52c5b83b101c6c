// The first step in making a list: each tile notes the spots that may reach its squares.
#pragma once

#include "policies/memory_policy.hpp"
#include "simtbx/device/items.hpp"
#include "simtbx/spots/builder.hpp"
#include "simtbx/spots/reach.hpp"

namespace exabragg::spots {

template <PixelIndexing Indexing> struct Finder {
  static constexpr int registers = 128;

  Scene scene;
  Indexing indexing;
  Piece piece;

  [[nodiscard]] EXABRAGG_INLINE std::int64_t count() const { return piece.tile_count; }

  EXABRAGG_INLINE void operator()(std::int64_t place) const {
    const std::int64_t number = piece.first_tile + place;
    const Tile tile = indexing.tile(number);
    const List& list = piece.list;
    // A tile's entries must be counted before they have a place. One with many is searched twice.
    std::array<Entry, 16> few;
    std::span<Entry> room = few;
    for (bool placed = false;; placed = true) {
      const std::int64_t count = search(tile, room);
      if (count == 0 || placed) {
        return;
      }
      const RunCount before{
          Kokkos::atomic_fetch_add(&list.counts->entries.word, RunCount::one_run(count))};
      if (before.members() + count > std::ssize(list.entries)) {
        return;
      }
      const Slice entries{static_cast<int>(before.members()), static_cast<int>(count)};
      list.lit[before.runs()] = {static_cast<std::uint32_t>(number), entries};
      room = list.entries.subspan(entries.first, entries.count);
      if (count <= std::ssize(few)) {
        for (int i = 0; i < count; ++i) {
          room[i] = few[i];
        }
        return;
      }
    }
  }

private:
  /// Counts a tile's entries, and writes those that there is room for.
  [[nodiscard]] EXABRAGG_INLINE std::int64_t search(const Tile& tile, std::span<Entry> room) const {
    const ExposedPanel exposed{scene, scene.exposures[tile.shot], scene.panels[tile.box.panel]};
    const PixelBox& box = tile.box;
    std::int64_t count = 0;
    for (int slow = box.slow_begin & -Square::side; slow < box.slow_end; slow += Square::side) {
      for (int fast = box.fast_begin & -Square::side; fast < box.fast_end; fast += Square::side) {
        const Square square = Square::holding(fast, slow);
        for_each_reaching(exposed, square, [&](const Reach::Pair& pair, Miller index, int part) {
          if (count < std::ssize(room)) {
            room[count] = {
                0,
                square,
                {index, tile.shot, box.panel, pair.lattice, pair.band, pair.orientation, part}};
          }
          ++count;
        });
      }
    }
    return count;
  }
};

/// Queues the kernel that finds the spots of a piece.
template <PixelIndexing Indexing>
void find_spots(const Scene& scene, const Indexing& indexing, const Piece& piece) {
  device::launch_items<Finder<Indexing>::registers>("exabragg::find spots",
                                                    &piece.list.counts->tiles_taken,
                                                    Finder<Indexing>{scene, indexing, piece});
}

} // namespace exabragg::spots
