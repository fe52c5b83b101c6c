#include "simtbx/spots/builder.hpp"

#include "simtbx/model/error.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace exabragg::spots {
namespace {

using device::Memory;

constexpr std::size_t spot_bytes = 2 * sizeof(Slot) + sizeof(Spot) + sizeof(FirstLanding);
constexpr std::size_t entry_bytes = sizeof(Entry) + sizeof(LitTile);
/// Records are numbered in 32 bits, and runs of them in RunCount's 28.
constexpr double most_patches = 1 << 30;
constexpr double most_spots = 1 << 27;
constexpr std::int64_t most_tiles = std::int64_t{1} << 26;

/// The memory that a list may take, unless one tile needs more. The least keeps a whitelist of
/// 7,600 pixels under 1 MB.
double budget_of(std::int64_t slots) {
  return std::clamp(48 * static_cast<double>(slots), 448e3, 512e6);
}

int band_bits_of(const Order& order) {
  unsigned most = 1;
  for (const Exposure& exposure : order.plan.exposures) {
    unsigned bands = 0;
    for (int b = exposure.bundles.first; b < exposure.bundles.end(); ++b) {
      bands += order.plan.bundles[b].bands.count;
    }
    most = std::max(most, std::bit_ceil(bands));
  }
  const Scene& scene = order.scene;
  const double keys = static_cast<double>(scene.orientations.size() * most) *
                      static_cast<double>(scene.panels.size() * scene.amplitudes.rows.size());
  if (keys * Blur::most_parts > 0x1p63) {
    detail::refuse("the shots have too many combinations of orientation, source, panel and "
                   "reflection: give fewer mosaic_rotations or directions, or a smaller batch");
  }
  return std::countr_zero(most);
}

/// How many records a piece needs.
struct Needs {
  double spots, entries, patches;
  bool numbered; ///< Whether they can all have a number.
};

/// Throws InputError if the piece is one tile, and even so has too many.
Needs needs_of(const Counts& counts, const Piece& piece) {
  const auto entries = static_cast<double>(counts.entries.members());
  const auto patches = static_cast<double>(counts.patches);
  auto spots = static_cast<double>(counts.spots);
  if (counts.spots > std::ssize(piece.list.spots) ||
      counts.entries.members() > std::ssize(piece.list.entries)) {
    spots = std::max(spots, entries / 4); // Not all have been counted.
  }
  const bool numbered = patches < most_patches && std::max(spots, entries) < most_spots;
  if (!numbered && piece.tile_count == 1) {
    detail::refuse("the spots on one tile of pixels have too many parts to list: give a narrower "
                   "mosaic, spectrum or frame, or fewer mosaic_rotations or directions");
  }
  return {spots, entries, patches, numbered};
}

} // namespace

double ListBuilder::Store::load(double bytes, double budget) const {
  return bytes / std::max(share * budget, static_cast<double>(memory.size()));
}

bool ListBuilder::Store::grow(double bytes, double budget) {
  if (bytes <= static_cast<double>(memory.size())) {
    return false;
  }
  const double limit = share * budget;
  const auto wanted =
      static_cast<std::size_t>(bytes > limit ? 1.5 * bytes : std::min(1.5 * bytes, limit));
  memory = {};
  memory = Memory(label, wanted);
  return true;
}

List ListBuilder::list(std::size_t patch_bytes) const {
  const auto carve = []<class T>(std::byte*& next, std::span<T>& part, std::size_t count) {
    part = {reinterpret_cast<T*>(next), count};
    next += part.size_bytes();
  };
  List list{};
  list.counts = counts_.as<Counts>().data();
  std::byte* next = spots_.memory.as<std::byte>().data();
  carve(next, list.slots, 2 * (spots_.memory.size() / spot_bytes));
  carve(next, list.spots, spots_.memory.size() / spot_bytes);
  carve(next, list.first_landings, spots_.memory.size() / spot_bytes);
  next = entries_.memory.as<std::byte>().data();
  carve(next, list.entries, entries_.memory.size() / entry_bytes);
  carve(next, list.lit, entries_.memory.size() / entry_bytes);
  list.patch_bytes = patches_.memory.as<std::byte>().data();
  list.parts = reinterpret_cast<ProjectedPart*>(list.patch_bytes + patch_bytes);
  return list;
}

Counts ListBuilder::counts_of(const Order& order, bool lights_cells) {
  counts_.queue_copy_to(counts_on_host_);
  const device::Event copied;
  if (lights_cells) {
    const auto count = static_cast<std::size_t>(order.plan.lit_cells);
    lit_cells_.reserve("lit cells", count * sizeof(physics::LitCell));
    light_cells(order.scene, lit_cells_.as<physics::LitCell>().first(count),
                &list().counts->points_taken);
  }
  if (order.monitor != nullptr) {
    order.monitor->wait_for(copied);
  } else {
    copied.wait();
  }
  return counts_on_host_.as<Counts>().front();
}

void ListBuilder::make_first_room(double tiles, double budget) {
  if (spots_.memory.size() == 0 || entries_.memory.size() == 0) {
    spots_.grow(std::min((tiles / 8 + 64) * spot_bytes, spots_.share * budget), budget);
    entries_.grow(std::min((tiles + 256) * entry_bytes, entries_.share * budget), budget);
  }
}

void ListBuilder::build(const Order& order, const std::function<void(const Piece&)>& find,
                        const std::function<void(const ListedPiece&)>& use) {
  if (counts_.size() == 0) {
    counts_ = Memory("counts of spots", sizeof(Counts));
    counts_on_host_ = Memory("counts of spots", sizeof(Counts), Memory::Place::staging);
  }
  if (order.tile_count == 0) {
    counts_.clear();
    find({list(), 0, 0});
    divide_spots(order.scene, list(), 0);
    light_cells(order.scene, {}, &list().counts->points_taken);
    project_spots(order, list(), 0, nullptr);
    land_spots(order, list(), {}, {});
    use({list(), 0, 0});
    return;
  }
  const int band_bits = band_bits_of(order);
  const double budget = budget_of(order.slot_count);
  make_first_room(static_cast<double>(order.tile_count), budget);
  const double patch_bytes = order.exact ? sizeof(ListedPatch<double>) : sizeof(ListedPatch<float>);

  const auto stopped = [&] { return !device::is_gpu() && order.scene.stopped_on_cpu(); };
  bool are_cells_due = order.plan.lit_cells > 0;
  for (std::int64_t first = 0; first < order.tile_count;) {
    const Piece piece{list(), first, std::min(order.tile_count - first, piece_tiles_)};
    counts_.clear();
    spots_.memory.first(piece.list.slots.size_bytes()).clear();
    find(piece);
    divide_spots(order.scene, piece.list, band_bits);
    const Counts counts = counts_of(order, std::exchange(are_cells_due, false));
    if (stopped()) {
      return;
    }
    const auto [spots, entries, patches, numbered] = needs_of(counts, piece);
    const double with_parts =
        patches * patch_bytes + static_cast<double>(counts.parts) * sizeof(ProjectedPart);
    const double load =
        std::max({spots_.load(spots * spot_bytes, budget),
                  entries_.load(entries * entry_bytes, budget), patches_.load(with_parts, budget)});
    if ((load > 1 || !numbered) && piece.tile_count > 1) {
      const double kept = static_cast<double>(piece.tile_count) / std::max(1.25 * load, 2.0);
      piece_tiles_ = std::max(static_cast<std::int64_t>(kept), std::int64_t{1});
      continue;
    }
    const bool more_spots = spots_.grow(spots * spot_bytes, budget);
    if (entries_.grow(entries * entry_bytes, budget) || more_spots) {
      continue;
    }
    patches_.grow(with_parts, budget);

    if (counts.patches > 0) {
      const std::int64_t lit = counts.entries.runs();
      const device::Queue start{1 + lit * order.tile_count / piece.tile_count,
                                1 + lit * first / piece.tile_count};
      const List made = list(static_cast<std::size_t>(patches * patch_bytes));
      if (counts.parts > 0) {
        project_spots(order, made, counts.spots, lit_cells_.as<const physics::LitCell>().data());
      }
      land_spots(order, made, counts, start);
      if (stopped()) {
        return;
      }
      use({made, start.taken, lit});
    }
    first += piece.tile_count;
    if (piece.tile_count == piece_tiles_ && load < 0.4) {
      piece_tiles_ = std::min(2 * piece_tiles_, most_tiles);
    }
  }
}

} // namespace exabragg::spots
