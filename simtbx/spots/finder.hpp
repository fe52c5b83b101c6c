// The first step in making a list: each tile notes the spots that may reach its squares. The first
// tile to meet a spot adds it to the list, and the others find it through a hash table.
#pragma once

#include "policies/memory_policy.hpp"
#include "simtbx/device/items.hpp"
#include "simtbx/spots/builder.hpp"
#include "simtbx/spots/reach.hpp"

namespace exabragg::spots {

/// Gives the slot of a spot, which it lists if no other thread has. If there is no room, the count
/// of spots says so.
EXABRAGG_INLINE int slot_of(const List& list, std::uint64_t key, const SpotName& name) {
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  constexpr int patience = 8;
  const auto size = static_cast<std::uint32_t>(list.slots.size());
  const std::int64_t room = std::ssize(list.spots);
  const std::uint64_t mixed = key * golden_ratio;
  auto place =
      static_cast<std::uint32_t>(((mixed ^ mixed >> 32) * golden_ratio >> 32) * size >> 32);
  for (int probe = 1;; ++probe, place = place + 1 == size ? 0 : place + 1) {
    Slot& slot = list.slots[place];
    std::uint64_t held = device::shared_value(slot.key);
    if (held == 0 && (held = Kokkos::atomic_compare_exchange(&slot.key, held, key)) == 0) {
      const std::int64_t number = Kokkos::atomic_fetch_add(&list.counts->spots, std::int64_t{1});
      if (number < room) {
        slot.spot = static_cast<int>(number);
        list.spots[number].name = name;
      }
      break;
    }
    // The table has two slots for each spot, so it cannot fill before the list does.
    if (held == key || (probe % patience == 0 && device::shared_value(list.counts->spots) > room)) {
      break;
    }
  }
  return static_cast<int>(place);
}

template <PixelIndexing Indexing> struct Finder {
  static constexpr int registers = 96;

  Scene scene;
  Indexing indexing;
  Piece piece;

  [[nodiscard]] EXABRAGG_INLINE std::int64_t count() const { return piece.tile_count; }

  EXABRAGG_INLINE void operator()(std::int64_t place) const {
    const std::int64_t number = piece.first_tile + place;
    const Tile tile = indexing.tile(number);
    const List& list = piece.list;
    // A tile's entries must be counted before they have a place. One with many is searched twice.
    std::array<Entry, 24> few;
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
          const SpotName name{index,     tile.shot,        box.panel, pair.lattice,
                              pair.band, pair.orientation, part};
          const int slot = slot_of(piece.list, key_of(name), name);
          if (count < std::ssize(room)) {
            room[count] = {slot, square};
          }
          ++count;
        });
      }
    }
    return count;
  }

  /// An orientation belongs to one lattice and shot, and a shot's bands follow each other.
  [[nodiscard]] EXABRAGG_INLINE std::uint64_t key_of(const SpotName& name) const {
    std::uint64_t key = name.orientation;
    key = key * (piece.band_mask + 1) + (name.band & piece.band_mask);
    key = key * scene.panels.size() + name.panel;
    key = key * scene.amplitudes.rows.size() + scene.amplitudes.box.position(name.index);
    return key * Blur::most_parts + name.part + 1;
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
