#include "simtbx/render/tally/tabulator.hpp"

#include "simtbx/model/parts.hpp"
#include "simtbx/model/sample.hpp"
#include "simtbx/scene/plan_rocking.hpp"

#include <algorithm>
#include <bit>

namespace exabragg::render {
namespace {

/// A table comes from the device in pages, the first of which opens with the count of rows.
constexpr std::size_t page_bytes = std::size_t{1} << 16;
constexpr std::size_t count_bytes = sizeof(std::int64_t);

std::size_t pages_for(std::int64_t rows) {
  return (count_bytes + rows * sizeof(KeyedRow) + page_bytes - 1) / page_bytes;
}

/// The least power of two that is not below `slots`.
int bits_for(std::int64_t slots) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(slots - 1)));
}

/// Takes a spot whose peak filled a steradian to 2⁸⁰, in the upper part of a FixedPoint's range.
double per_photon_of(const Shot& shot, const StructureFactors& amplitudes) {
  double brightest = 0;
  for (const Crystal& crystal : shot.lattices) {
    brightest = std::max(brightest, crystal.scale * physics::square(crystal.cell_count()));
  }
  brightest *=
      electron_radius_squared_m2 * shot.beam.fluence_per_m2 * physics::square(amplitudes.largest());
  return std::ldexp(1.0, 80 - std::ilogb(std::clamp(brightest, 1e-200, 1e200)));
}

Tally::Passages passages_of(const Shot& shot) {
  const auto [shortest, longest] = std::ranges::minmax(shot.beam.wavelengths_A);
  return {std::abs(shot.scan.width_deg) * pi / 180 > Tally::Passages::least_sine,
          unit(shot.scan.axis), unit(shot.beam.direction(0)), shortest, longest};
}

PixelBox with_margin(const PixelBox& box, const Detector& detector) {
  const auto [width, height] = detector.panels()[box.panel].size;
  return {box.panel, std::max(box.fast_begin - 1, 0),
          std::min(box.fast_end + 1, static_cast<int>(width)), std::max(box.slow_begin - 1, 0),
          std::min(box.slow_end + 1, static_cast<int>(height))};
}

/// A flag on the device, which is set if the rendering is called off.
const std::int64_t* stop_flag(const RenderQueue::Target& target) {
  struct Watched {
    Queue unused;
    std::int64_t stopped;
  };
  const device::Memory memory =
      target.staging.take(sizeof(Watched)).on_device.first(sizeof(Watched));
  memory.clear();
  Watched* watched = memory.as<Watched>().data();
  target.monitor.follow(
      {"exabragg::finish rows", &watched->unused, 0, false, 1, &watched->stopped});
  return &watched->stopped;
}

/// For a spot that has no projection.
void give_mean_factors(ReflectionRow& row, const Sample* sample) {
  row.volume_factor = row.absorption_factor = row.damage_factor = 1;
  if (sample != nullptr) {
    row.volume_factor = sample->lit_volume_um3() / sample->setting().crystal.volume_um3();
    row.absorption_factor = sample->transmission();
  }
}

std::vector<ReflectionRow> sorted(std::span<const KeyedRow> found, const Detector& detector,
                                  const Shot& shot) {
  struct Place {
    RowKey key;
    const ReflectionRow* row;
  };
  std::vector<Place> places;
  places.reserve(found.size());
  for (const KeyedRow& each : found) {
    if (each.row.photons > 0) {
      places.push_back({each.key, &each.row});
    }
  }
  std::ranges::sort(places, {}, [](const Place& place) { return place.key.bits; });
  std::vector<ReflectionRow> rows;
  rows.reserve(places.size());
  for (auto first = places.begin(); first != places.end();) {
    double photons = 0;
    auto end = first;
    for (; end != places.end() && end->key.shares_passage(first->key); ++end) {
      photons += end->row->photons;
    }
    for (; first != end; ++first) {
      ReflectionRow& row = rows.emplace_back(*first->row);
      row.shot = static_cast<std::int32_t>(shot.number.value_or(0));
      if (row.volume_factor == 0) {
        give_mean_factors(row, shot.lattices[row.lattice].sample.get());
      }
      row.box = with_margin(row.box, detector);
      row.partiality *= row.photons / photons;
    }
  }
  return rows;
}

} // namespace

Tally Tabulator::prepare(const QueuedTable& table, const Detector& detector) {
  // Few detectors have a spot for each hundred pixels.
  const std::int64_t usual =
      std::clamp<std::int64_t>(detector.pixel_count() / 64, 1 << 14, 1 << 17);
  const int bits = std::max(bits_for(std::max(usual, 2 * most_seen_.load())), table.slot_bits);
  if (bits > slot_bits_) {
    constexpr std::size_t slot_bytes =
        sizeof(std::uint64_t) + sizeof(Tally::Sums) + sizeof(std::uint32_t);
    slot_bits_ = 0;
    is_clear_ = false;
    memory_ = {};
    memory_ = device::Memory("tally of reflections", sizeof(Tally::Counts) + (slot_bytes << bits));
    slot_bits_ = bits;
  }
  (is_clear_ ? memory_.first(sizeof(Tally::Counts)) : memory_).clear();
  const device::Memory keys = memory_.after(sizeof(Tally::Counts));
  const device::Memory sums = keys.after(sizeof(std::uint64_t) << slot_bits_);
  return {keys.as<std::uint64_t>().data(),
          sums.as<Tally::Sums>().data(),
          sums.after(sizeof(Tally::Sums) << slot_bits_).as<std::uint32_t>().data(),
          memory_.as<Tally::Counts>().data(),
          slot_bits_,
          per_photon_of(table.shot, *table.amplitudes.on_host()),
          passages_of(table.shot)};
}

void Tabulator::record(QueuedTable& table, const Detector& detector, const Target& target,
                       const std::function<void(const Tally&)>& render) {
  const Tally tally = prepare(table, detector);
  const std::int64_t* stopped = stop_flag(target);
  is_clear_ = false;
  render(tally);
  const ResultPool::Blank blank =
      tables_.take(page_bytes / 4, ValueType::int32, pages_for(tally.most_rows()));
  finish_rows(tally, load_rocking(table.shot, detector, target.staging),
              {blank.values.as<std::int64_t>().data(),
               blank.values.after(count_bytes).as<KeyedRow>().data(),
               table.amplitudes.on_host()->box(), stopped});
  is_clear_ = true;
  table.rows = blank.result;
  table.slot_bits = slot_bits_;
}

void Tabulator::record_alone(QueuedTable& table, Stage& stage, const Target& target) {
  if (!all_pixels_) {
    FullDetector made(stage.detector());
    tile_room_ = device::TileRoom(made.tile_count());
    all_pixels_ = std::move(made);
  }
  const FullDetector& pixels = *all_pixels_;
  const auto add = [&](const Shot& part, const Tally& tally) {
    Work work = stage.load({&part, 1}, table.amplitudes, target.staging);
    work.tiles = tile_room_.tiles();
    work.monitor = &target.monitor;
    work.tally = &tally;
    Queue* queue = work.queues.data();
    tally_integrated_spots(work, pixels.indexing(), pixels.slot_count(), {}, queue);
    tally_sampled_spots(work, pixels.indexing(), {}, queue);
  };
  record(table, stage.detector(), target, [&](const Tally& tally) {
    for (const Shot& part :
         detail::parts_of(table.shot, stage.detector(), table.amplitudes.on_host())) {
      if (!part.lattices.empty() && !part.halos_alone) {
        add(part, tally);
      }
    }
  });
}

std::optional<std::vector<ReflectionRow>>
Tabulator::read(const QueuedTable& table, const Detector& detector, const Watcher& watcher) {
  if (!table.rows || !table.rendering) {
    return std::vector<ReflectionRow>();
  }
  table.rendering->wait(watcher);
  const std::int64_t count = table.rows->rows(0, 1).on_host<std::int64_t>().front();
  if (count > Tally::most_rows_of(table.slot_bits)) {
    return std::nullopt;
  }
  most_seen_ = std::max(most_seen_.load(), count);
  const std::byte* bytes = table.rows->rows(0, pages_for(count)).on_host<std::byte>().data();
  return sorted(
      {reinterpret_cast<const KeyedRow*>(bytes + count_bytes), static_cast<std::size_t>(count)},
      detector, table.shot);
}

} // namespace exabragg::render
