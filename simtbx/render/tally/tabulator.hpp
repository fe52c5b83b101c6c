// Makes a shot's table of reflections from the kernels that render its spots.
#pragma once

#include "simtbx/render/accumulate.hpp"
#include "simtbx/render/tally/tally.hpp"
#include "simtbx/render_queue.hpp"

#include <optional>

namespace exabragg::render {

/// A table that has been queued, and what it takes to make it again.
struct QueuedTable {
  Shot shot;
  UploadedAmplitudes amplitudes;
  /// The tally has at least 2 to this power slots, and afterwards that many.
  int slot_bits = 0;
  std::optional<Result> rows{};
  std::optional<Result> rendering{}; ///< The rows are there when this is.
};

/// A table on the host, and what it takes to render its spots again.
struct Table {
  Shot shot;
  UploadedAmplitudes amplitudes;
  std::vector<ReflectionRow> rows{}; ///< In the order of lattice, index and panel.
  std::vector<RowKey> keys{};        ///< One for each row.
};

/// But for read(), call its members within device::run(), on one stream.
class Tabulator {
public:
  using Target = RenderQueue::Target;

  /// Queues the table's rows, after render() has queued a rendering with the tally that it is
  /// given.
  void record(QueuedTable& table, const Detector& detector, const Target& target,
              const std::function<void(const Tally&)>& render);
  /// The same with a rendering of the spots that has no image.
  void record_alone(QueuedTable& table, Stage& stage, const Target& target);

  /// Queues rendering the spots again, each row's into its own box. They hold until the next call.
  Shoeboxes shoeboxes_of(const Table& table, Stage& stage, const Target& target);

  /// Waits for the rows, and sorts them. Gives nothing if the tally was too small for them.
  std::optional<Table> read(const QueuedTable& table, const Detector& detector,
                            const Watcher& watcher);

private:
  /// One that has no memory yet.
  Tally tally_for(const Shot& shot, const Detector& detector);
  Tally prepare(const QueuedTable& table, const Detector& detector);
  void render_spots(const Shot& shot, const UploadedAmplitudes& amplitudes, const Tally& tally,
                    Stage& stage, const Target& target);

  int slot_bits_ = 0;
  device::Memory memory_;
  bool is_clear_ = false;
  std::atomic<std::int64_t> most_seen_ = 0; ///< The rows of the longest table so far.
  ResultPool tables_;
  device::Memory shoebox_photons_;

  std::optional<FullDetector> all_pixels_;
  device::TileRoom tile_room_;
};

} // namespace exabragg::render
