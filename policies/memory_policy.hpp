// A memory policy owns how large the accumulator is and which pixel each work item stands for. The
// kernel is a template over it, and never asks which one it has.
#pragma once

#include "simtbx/model/detector.hpp"

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace exabragg {

/// Work items of one shot and one panel. Culling sees only the box, so tiles of about 16 x 16
/// pixels are fastest, and more so if items that follow each other lie close together.
struct Tile {
  PixelBox box; ///< Holds every item's pixel.
  int items;
  int shot = 0;
  std::int64_t first = 0; ///< For the policy's own use.
};

struct Item {
  int slow, fast;
  std::int64_t slot; ///< Where the value goes. No two items have the same slot.
};

/// The part of a policy that kernels get, by value. Its members are marked EXABRAGG_INLINE.
template <class Indexing>
concept PixelIndexing = std::is_copy_constructible_v<Indexing> &&
                        requires(const Indexing indexing, std::int64_t number, Tile tile, int i) {
                          { indexing.tile(number) } -> std::convertible_to<Tile>;
                          { indexing.item(tile, i) } -> std::same_as<Item>;
                        };

/// The host object, which owns whatever its indexing points to.
template <class Policy>
concept MemoryPolicy = requires(const Policy policy) {
  { policy.slot_count() } -> std::convertible_to<std::int64_t>;
  { policy.tile_count() } -> std::convertible_to<std::int64_t>;
  { policy.index_bytes() } -> std::convertible_to<std::size_t>;
  { policy.indexing() } -> PixelIndexing;
};

} // namespace exabragg
