// Where the kernels sum each reflection's photons while they render a shot: a hash table on the
// device, whose sums do not depend on the order in which workers come to them.
#pragma once

#include "policies/full_detector.hpp"
#include "simtbx/device/fixed_point.hpp"
#include "simtbx/model/limits.hpp"
#include "simtbx/model/prediction.hpp"
#include "simtbx/model/reflection_row.hpp"
#include "simtbx/physics/partiality.hpp"

namespace exabragg::render {

/// Names a row. Keys rise with lattice, index, passage and panel, and none is 0.
struct RowKey {
  static constexpr int panel_bits = 17, passage_bits = 2, position_bits = 30;
  static_assert(limits::panels <= 1 << panel_bits && limits::miller_box <= 1 << position_bits &&
                limits::lattices <= 1 << (64 - panel_bits - passage_bits - position_bits));

  std::uint64_t bits;

  /// `position` is the index's in the amplitudes' box.
  static EXABRAGG_INLINE RowKey of(int lattice, int position, Passage passage, int panel) {
    std::uint64_t bits = lattice;
    bits = bits << position_bits | position;
    bits = bits << passage_bits | static_cast<int>(passage);
    return {bits << panel_bits | panel};
  }
  [[nodiscard]] EXABRAGG_INLINE int panel() const { return field(0, panel_bits); }
  [[nodiscard]] EXABRAGG_INLINE Passage passage() const {
    return static_cast<Passage>(field(panel_bits, passage_bits));
  }
  [[nodiscard]] EXABRAGG_INLINE int position() const {
    return field(panel_bits + passage_bits, position_bits);
  }
  [[nodiscard]] EXABRAGG_INLINE int lattice() const {
    return static_cast<int>(bits >> (panel_bits + passage_bits + position_bits));
  }
  /// Whether both are of one passage of one reflection, on any panels.
  [[nodiscard]] bool shares_passage(RowKey other) const {
    return bits >> panel_bits == other.bits >> panel_bits;
  }

private:
  [[nodiscard]] EXABRAGG_INLINE int field(int from, int count) const {
    return static_cast<int>(bits >> from & ((std::uint64_t{1} << count) - 1));
  }
};

/// Where one row's own photons are kept: a value for each pixel of its box.
struct Shoebox {
  RowKey key;
  PixelBox box;
  std::int64_t first;

  [[nodiscard]] EXABRAGG_INLINE bool holds(int fast, int slow) const {
    return box.fast_begin <= fast && fast < box.fast_end && box.slow_begin <= slow &&
           slow < box.slow_end;
  }
  [[nodiscard]] EXABRAGG_INLINE std::int64_t place(int fast, int slow) const {
    return first + std::int64_t{slow - box.slow_begin} * (box.fast_end - box.fast_begin) + fast -
           box.fast_begin;
  }
};

/// Those of a whole table, in the order of its rows and so of their keys.
struct Shoeboxes {
  std::span<const Shoebox> all;
  float* photons;

  /// Null if no row has the key. There must be some rows.
  [[nodiscard]] EXABRAGG_INLINE const Shoebox* find(RowKey key) const {
    const Shoebox& found = all[last_where(static_cast<int>(all.size()),
                                          [&](int row) { return all[row].key.bits <= key.bits; })];
    return found.key.bits == key.bits ? &found : nullptr;
  }
};

/// All of its memory is 0 when a shot begins.
struct Tally {
  struct Sums {
    /// The photons, their moments along fast and slow, and their products with a sample's factors.
    static constexpr int count = 6;

    RowKey key;
    /// These only rise: a box's two ends, and how far it begins before limits::panel_side.
    int fast_end, slow_end, fast_rest, slow_rest;
    double per_photon; ///< The tally's, over the reflection's Debye-Waller factor.
    std::array<std::int64_t, std::size_t{device::FixedPoint::limbs} * count>
        limbs; ///< As [limb, sum].
  };
  struct Counts {
    std::int64_t rows, finished;
  };
  /// A frame that is wide enough may hold both passages of a reflection, which get a row each.
  struct Passages {
    /// They are told apart if each is further from where the reflection turns than an angle of this
    /// sine.
    static constexpr double least_sine = 0.1;

    bool may_be_two;
    Vec3 axis, beam;
    double shortest_A, longest_A;
  };

  /// A table is of the whole detector, whatever the image's policy.
  FullDetector::Indexing pixels;
  std::int64_t pixel_count;
  Passages passages;
  /// If there are any, the photons go to these, and the members below have no use.
  Shoeboxes shoeboxes{};

  std::uint32_t* slots = nullptr; ///< The hash table. Each is 0, or 1 more than a place in `sums`.
  /// In the order in which workers came to them, so a CPU finds them in its caches. Where two
  /// workers began the same row at once, one of theirs stays without photons.
  Sums* sums = nullptr;
  Counts* counts = nullptr;
  int slot_bits = 0;
  double per_photon = 0; ///< The sums are in a unit that suits the shot's brightness.

  [[nodiscard]] EXABRAGG_INLINE std::int64_t slot_count() const {
    return std::int64_t{1} << slot_bits;
  }
  /// With more rows than this, some are lost.
  static EXABRAGG_INLINE std::int64_t most_rows_of(int bits) {
    return std::int64_t{3} << (bits - 2);
  }
  [[nodiscard]] EXABRAGG_INLINE std::int64_t most_rows() const { return most_rows_of(slot_bits); }
};

/// A row as the device leaves it, with no margin, and the partiality of all panels together.
struct KeyedRow {
  RowKey key;
  ReflectionRow row;
};

struct RowsOut {
  std::int64_t* count; ///< If this is more than the tally's most_rows(), no row is written.
  KeyedRow* rows;
  MillerBox indices;           ///< That of the keys' positions.
  const std::int64_t* stopped; ///< Once the host sets this flag, no more rows are written.
};

/// Queues emptying the tally into rows, which are in no particular order.
void finish_rows(const Tally& tally, const physics::Rocking& rocking, const RowsOut& out);

} // namespace exabragg::render
