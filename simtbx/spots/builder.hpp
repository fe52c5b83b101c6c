// Makes the list of spots, in pieces of a policy's tiles that each fit in a bounded memory.
#pragma once

#include "simtbx/device/monitor.hpp"
#include "simtbx/scene/plan.hpp"
#include "simtbx/spots/list.hpp"

namespace exabragg::spots {

/// Successive tiles, and their list.
struct Piece {
  List list;
  std::int64_t first_tile, tile_count;
};

/// What a list is wanted for.
struct Order {
  const Plan& plan;
  const Scene& scene;
  std::int64_t tile_count;
  std::int64_t slot_count; ///< The list's memory follows this.
  bool exact;              ///< The patches are in float64.
  /// Each piece sets this queue so that `taken` over `listed` is the share of all tiles that is
  /// done.
  device::Queue* queue;
  device::Monitor* monitor; ///< It may be null.
};

/// A piece whose patches have been queued. Its lit tiles are taken from the order's queue, as the
/// numbers from `first_taken` on.
struct ListedPiece {
  List list;
  std::int64_t first_taken, lit_count;
};

/// Keeps the list's memory from shot to shot. Call within device::run(), on one stream.
class ListBuilder {
public:
  /// For each piece, find() queues find_spots(), and use() queues what reads the list. The host
  /// waits between them for the list's size. Without tiles, each is called once with nothing to do.
  void build(const Order& order, const std::function<void(const Piece&)>& find,
             const std::function<void(const ListedPiece&)>& use);

private:
  /// Memory for one kind of record.
  struct Store {
    const char* label;
    double share; ///< Of the memory that a list may take.
    device::Memory memory{};

    /// How much of what it may hold `bytes` would take.
    [[nodiscard]] double load(double bytes, double budget) const;
    /// Gives false if it had room for them already.
    bool grow(double bytes, double budget);
  };

  void make_first_room(double tiles, double budget);
  /// The parts of projections follow so many bytes of patches.
  [[nodiscard]] List list(std::size_t patch_bytes = 0) const;
  /// Returns once the work that has been queued has set them. The device can light the samples'
  /// cells while the host waits.
  Counts counts_of(const Order& order, bool lights_cells);

  Store spots_{"list of spots", 0.2};
  Store entries_{"list of spots by tile", 0.25};
  Store patches_{"list of patches", 0.55};
  device::Memory counts_, counts_on_host_, lit_cells_;
  std::int64_t piece_tiles_ = std::int64_t{1} << 26; ///< So many fitted last time.
};

/// Queues listing each spot of the entries once, dividing it, and counting its landings and
/// patches. No shot has more than 2 to the power `band_bits` bands.
void divide_spots(const Scene& scene, const List& list, int band_bits);
/// Queues filling the cells of all the scene's poses. `taken` must be 0 by then.
void light_cells(const Scene& scene, std::span<physics::LitCell> cells, std::int64_t* taken);
/// Queues making the projections of those of the first `spots` whose crystals have a size.
void project_spots(const Order& order, const List& list, std::int64_t spots,
                   const physics::LitCell* cells);
/// Queues making the patches, once `counts` have been read, and setting `queue` to `start`.
void land_spots(const Order& order, const List& list, const Counts& counts, device::Queue start);

} // namespace exabragg::spots
