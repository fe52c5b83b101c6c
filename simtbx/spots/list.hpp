// The list of spots, as kernels see it. It holds the spots that reach some tiles of a policy. Each
// is divided once, and its patches are made once. Records lie in the order in which threads came to
// them, but a square's entries, and a spot's patches, are in an order that the shot alone decides.
#pragma once

#include "simtbx/spots/division.hpp"
#include "simtbx/spots/outline.hpp"
#include "simtbx/spots/projection.hpp"
#include "simtbx/spots/transit.hpp"

namespace exabragg::spots {

/// What tells one spot from another. A reflection has one on each panel, for each band and
/// orientation, and for each part of the mosaic.
struct SpotName {
  Miller index;
  int shot, panel;
  int lattice, band, orientation, part;
};

struct alignas(16) Spot {
  /// In List::patches(). Each landing has Division::patches() of them, in turn.
  Slice patches;
  Sharpness sharpness;
  SpotName name;
  Division division;
  Projection projection; ///< It is set only if the division has parts.
  Transit transit;       ///< Only a detector with a dead time needs it.
};

/// A place in the hash table by which tiles find the spots that others have listed.
struct alignas(16) Slot {
  std::uint64_t key; ///< 0 if the slot is free.
  int spot;
};

/// A spot that may reach a square.
struct alignas(8) Entry {
  int slot; ///< Set once all tiles have their entries.
  Square square;
  SpotName name;
};

/// A tile that has entries. Those of one square follow each other.
struct LitTile {
  std::uint32_t number;
  Slice entries;
};

/// Where a spot's landings start, among those of all spots.
struct alignas(8) FirstLanding {
  int landing, spot;
};

/// Two counts in one word, so that one atomic sum advances both: of runs, and of their members.
struct RunCount {
  static constexpr int member_bits = 36;

  std::uint64_t word;

  static EXABRAGG_INLINE std::uint64_t one_run(std::int64_t members) {
    return (std::uint64_t{1} << member_bits) + static_cast<std::uint64_t>(members);
  }
  [[nodiscard]] EXABRAGG_INLINE std::int64_t runs() const {
    return static_cast<std::int64_t>(word >> member_bits);
  }
  [[nodiscard]] EXABRAGG_INLINE std::int64_t members() const {
    return static_cast<std::int64_t>(word & ((std::uint64_t{1} << member_bits) - 1));
  }
};

/// What the tiles need, which may be more than there is room for. All start at 0, and each that
/// many threads advance has a cache line of its own.
struct Counts {
  alignas(64) RunCount entries;  ///< Lit tiles, and their entries.
  alignas(64) RunCount landings; ///< Spots that have landings, and those.
  alignas(64) std::int64_t spots;
  alignas(64) std::int64_t patches;
  std::int64_t parts; ///< Of projections.
  alignas(64) std::int64_t tiles_taken;
  std::int64_t entries_taken, spots_taken, points_taken, projections_taken, landings_taken;
};

struct List {
  Counts* counts;
  std::span<Slot> slots;
  std::span<Spot> spots;
  std::span<FirstLanding> first_landings;
  std::span<Entry> entries;
  std::span<LitTile> lit;
  std::byte* patch_bytes;
  ProjectedPart* parts;

  /// `Real` is that of the image.
  template <class Real> [[nodiscard]] EXABRAGG_INLINE ListedPatch<Real>* patches() const {
    return reinterpret_cast<ListedPatch<Real>*>(patch_bytes);
  }
  [[nodiscard]] EXABRAGG_INLINE const Spot& spot_of(const Entry& entry) const {
    return spots[slots[entry.slot].spot];
  }
};

} // namespace exabragg::spots
