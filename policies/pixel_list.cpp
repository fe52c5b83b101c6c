#include "policies/pixel_list.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/limits.hpp"

#include <algorithm>
#include <vector>

namespace exabragg {
namespace {

// A tile lies within one cell of 32 x 32 pixels: wide enough to hold most shoeboxes in one or two.
constexpr int cell_bits = 5;
constexpr std::size_t items_per_tile = 256;

struct Entry {
  std::uint64_t order; ///< Panel, cell, then a Z-order curve, which keeps neighbours together.
  int slow, fast;
  std::uint32_t slot;

  [[nodiscard]] std::uint64_t cell() const { return order >> 2 * cell_bits; }
  [[nodiscard]] int panel() const { return static_cast<int>(cell() >> 32); }
};

Entry entry_of(PixelAddress pixel, std::size_t slot) {
  static_assert(limits::panel_side >> cell_bits < 1 << 16);
  const auto slow = static_cast<std::uint64_t>(pixel.slow);
  const auto fast = static_cast<std::uint64_t>(pixel.fast);
  std::uint64_t order =
      static_cast<std::uint64_t>(pixel.panel) << 32 | slow >> cell_bits << 16 | fast >> cell_bits;
  for (int bit = cell_bits - 1; bit >= 0; --bit) {
    order = order << 2 | (slow >> bit & 1) << 1 | (fast >> bit & 1);
  }
  return {order, pixel.slow, pixel.fast, static_cast<std::uint32_t>(slot)};
}

PixelBox bounding_box(std::span<const Entry> entries) {
  const auto [left, right] = std::ranges::minmax(entries, {}, &Entry::fast);
  const auto [top, bottom] = std::ranges::minmax(entries, {}, &Entry::slow);
  return {left.panel(), left.fast, right.fast + 1, top.slow, bottom.slow + 1};
}

struct Tables {
  std::vector<Tile> tiles;
  std::vector<PixelList::Offset> offsets;
  std::vector<std::uint32_t> slots;

  /// Makes room for a shot's tiles at once, since scattered pixels have a tile each.
  void reserve_tiles(std::span<const Entry> sorted) {
    std::size_t most = tiles.size() + sorted.size() / items_per_tile;
    for (std::size_t i = 0; i < sorted.size(); ++i) {
      most += i == 0 || sorted[i].cell() != sorted[i - 1].cell() ? 1 : 0;
    }
    if (most > tiles.capacity()) {
      tiles.reserve(std::max(most, 2 * tiles.capacity()));
    }
  }

  void add_shot(int shot, std::span<const Entry> sorted) {
    reserve_tiles(sorted);
    while (!sorted.empty()) {
      std::size_t count = 1;
      while (count < std::min(sorted.size(), items_per_tile) &&
             sorted[count].cell() == sorted[0].cell()) {
        ++count;
      }
      const PixelBox box = bounding_box(sorted.first(count));
      tiles.push_back({box, static_cast<int>(count), shot, std::ssize(slots)});
      for (const Entry& entry : sorted.first(count)) {
        offsets.push_back({static_cast<std::uint8_t>(entry.fast - box.fast_begin),
                           static_cast<std::uint8_t>(entry.slow - box.slow_begin)});
        slots.push_back(entry.slot);
      }
      sorted = sorted.subspan(count);
    }
  }
};

} // namespace

PixelList::PixelList(const Detector& detector,
                     std::span<const std::span<const std::int64_t>> shots) {
  std::size_t total = 0;
  std::size_t longest = 0;
  for (const auto pixels : shots) {
    detector.require_pixels(pixels);
    total += pixels.size();
    longest = std::max(longest, pixels.size());
  }
  detail::require_count("pixels", total, 0, limits::whitelist_pixels);
  limits::require_memory("sorting the pixels", static_cast<double>(longest * sizeof(Entry)),
                         limits::host_memory_bytes());

  Tables tables;
  tables.offsets.reserve(total);
  tables.slots.reserve(total);
  std::vector<Entry> entries;
  entries.reserve(longest);
  for (std::size_t shot = 0; shot < shots.size(); ++shot) {
    entries.clear();
    for (const std::int64_t pixel : shots[shot]) {
      entries.push_back(entry_of(detector.address(pixel), tables.slots.size() + entries.size()));
    }
    std::ranges::sort(entries, {}, &Entry::order);
    tables.add_shot(static_cast<int>(shot), entries);
    first_tiles_.push_back(tables.tiles.size());
  }
  tiles_ = device::Memory::upload<Tile>("tiles", tables.tiles);
  offsets_ = device::Memory::upload<Offset>("indices", tables.offsets);
  slots_ = device::Memory::upload<std::uint32_t>("sort order", tables.slots);
}

} // namespace exabragg
