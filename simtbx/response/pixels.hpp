// Shares out a memory policy's pixels among threads, a handful at a time.
#pragma once

#include "policies/batch.hpp"
#include "simtbx/device/wide_lanes.hpp"
#include "simtbx/physics/functions.hpp"
#include "simtbx/response/launches.hpp"

namespace exabragg::response {

using namespace device::wide;
using physics::lesser;

/// The pixels that one thread has in hand. Lanes from `count` on repeat the last.
struct Pixels {
  PerLane<std::int64_t> flat, slot;
  int count;
  int shot;
  std::int64_t first_slot; ///< Of the shot's image.
  bool in_a_row;           ///< Every lane has a pixel, and their slots follow each other.

  /// `source` begins with the value of slot `first`.
  template <class Real, class Stored>
  [[nodiscard]] EXABRAGG_INLINE PerLane<Real> load(const Stored* source,
                                                   std::int64_t first = 0) const {
    PerLane<Real> values;
    if (in_a_row) {
      const Stored* row = source + (slot[0] - first);
      each_lane([&](int l) { values[l] = row[l]; });
    } else {
      for (int l = 0; l < lanes_per_thread; ++l) {
        values[l] = source[slot[l] - first];
      }
    }
    return values;
  }
  [[nodiscard]] EXABRAGG_INLINE PerLane<double> load(Reals source) const {
    return source.exact ? load<double>(static_cast<const double*>(source.data))
                        : load<double>(static_cast<const float*>(source.data));
  }

  EXABRAGG_INLINE void store(const PerLane<double>& values, Reals target) const {
    for (int l = 0; l < count; ++l) {
      target.set(slot[l], values[l]);
    }
  }
  EXABRAGG_INLINE void store(const PerLane<std::int32_t>& values, const Counts& counts) const {
    if (in_a_row && !may_be_masked(counts.masked)) {
      std::int32_t* row = &counts.values[slot[0]];
      each_lane([&](int l) { row[l] = values[l]; });
    } else {
      for (int l = 0; l < count; ++l) {
        counts.values[slot[l]] = counts.hides(slot[l] - first_slot) ? +masked_count : values[l];
      }
    }
  }

private:
  /// A row starts at a multiple of its length, so its bits are in its first word or its last.
  [[nodiscard]] EXABRAGG_INLINE bool may_be_masked(MaskBits bits) const {
    const std::int64_t first = slot[0] - first_slot;
    return !bits.empty() && (bits[first >> 5] | bits[(first + lanes_per_thread - 1) >> 5]) != 0;
  }
};

/// A row of lanes takes a tile, and calls the body for each handful of its pixels.
template <PixelIndexing Indexing, class Body> struct OverTiles {
  detail::Batch<Indexing> indexing;
  std::span<const PanelPixels> panels;
  Body body;

  EXABRAGG_FLAT KOKKOS_FUNCTION void operator()(std::int64_t thread) const {
    const Tile tile = indexing.tile(thread / threads_per_row);
    const PanelPixels panel = panels[tile.box.panel];
    for (int first = first_lane(thread); first < tile.items; first += lanes_per_row) {
      Pixels pixels;
      pixels.count = lesser(tile.items - first, +lanes_per_thread);
      pixels.shot = tile.shot;
      pixels.first_slot = tile.shot * indexing.strides.slots;
      pixels.in_a_row = false;
      each_lane([&](int l) {
        const Item item = indexing.item(tile, first + lesser(l, pixels.count - 1));
        pixels.flat[l] = panel.flat(item.slow, item.fast);
        pixels.slot[l] = item.slot;
      });
      body(pixels);
    }
  }
};

/// The same where each slot is the pixel of that flat index. A row of lanes takes a run of slots.
template <class Body> struct OverSlots {
  static constexpr int run = 256;

  std::int64_t slots; ///< Of one image.
  std::uint32_t runs; ///< Likewise. All the images have no more runs than tiles.
  Body body;

  EXABRAGG_FLAT KOKKOS_FUNCTION void operator()(std::int64_t thread) const {
    const auto row =
        static_cast<std::uint32_t>(static_cast<std::uint64_t>(thread) / threads_per_row);
    const std::uint32_t shot = row < runs ? 0 : row / runs;
    const std::int64_t begin = std::int64_t{row - shot * runs} * run;
    Pixels pixels;
    pixels.shot = static_cast<int>(shot);
    pixels.first_slot = shot * slots;
    std::int64_t flat = begin + first_lane(thread);
    std::int64_t slot = pixels.first_slot + flat;
    int left = static_cast<int>(lesser(slots - begin, std::int64_t{run})) - first_lane(thread);
    for (; left > 0; left -= lanes_per_row, flat += lanes_per_row, slot += lanes_per_row) {
      pixels.count = lanes_per_thread > 1 ? lesser(left, +lanes_per_thread) : 1;
      pixels.in_a_row = lanes_per_thread > 1 && pixels.count == lanes_per_thread;
      each_lane([&](int l) {
        const int offset = l < pixels.count ? l : pixels.count - 1;
        pixels.flat[l] = flat + offset;
        pixels.slot[l] = slot + offset;
      });
      body(pixels);
    }
  }
};

/// Queues body(pixels) for all the pixels of so many images, which lie in a row.
template <PixelIndexing Indexing, class Body>
void launch(const std::string& label, const Launches<Indexing>& over, const Body& body,
            std::int64_t shots = 1) {
  if constexpr (requires { requires Indexing::slots_are_pixels; }) {
    const auto runs = static_cast<std::uint32_t>((over.slot_count - 1) / OverSlots<Body>::run + 1);
    device::launch_range(label, shots * runs * threads_per_row,
                         OverSlots<Body>{over.slot_count, runs, body});
  } else {
    const detail::Strides strides{static_cast<std::uint32_t>(over.tile_count), over.slot_count};
    device::launch_range(label, shots * over.tile_count * threads_per_row,
                         OverTiles<Indexing, Body>{{over.indexing, strides}, over.panels, body});
  }
}

} // namespace exabragg::response
