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

void add_sorted(std::span<const KeyedRow> found, const Detector& detector, Table& table) {
  const Shot& shot = table.shot;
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
  table.rows.reserve(places.size());
  table.keys.reserve(places.size());
  for (auto first = places.begin(); first != places.end();) {
    double photons = 0;
    auto end = first;
    for (; end != places.end() && end->key.shares_passage(first->key); ++end) {
      photons += end->row->photons;
    }
    for (; first != end; ++first) {
      table.keys.push_back(first->key);
      ReflectionRow& row = table.rows.emplace_back(*first->row);
      row.shot = static_cast<std::int32_t>(shot.number.value_or(0));
      if (row.volume_factor == 0) {
        give_mean_factors(row, shot.lattices[row.lattice].sample.get());
      }
      row.box = with_margin(row.box, detector);
      row.partiality *= row.photons / photons;
    }
  }
}

} // namespace

Tally Tabulator::tally_for(const Shot& shot, const Detector& detector) {
  if (!all_pixels_) {
    all_pixels_.emplace(detector);
  }
  return {all_pixels_->indexing(), all_pixels_->slot_count(), passages_of(shot)};
}

Tally Tabulator::prepare(const QueuedTable& table, const Detector& detector) {
  // Few detectors have a spot for each hundred pixels.
  const std::int64_t usual =
      std::clamp<std::int64_t>(detector.pixel_count() / 64, 1 << 14, 1 << 17);
  const int bits = std::max(bits_for(std::max(usual, 2 * most_seen_.load())), table.slot_bits);
  const auto index_bytes = [](int slot_bits) {
    return sizeof(Tally::Counts) + (sizeof(std::uint32_t) << slot_bits);
  };
  if (bits > slot_bits_) {
    slot_bits_ = 0;
    is_clear_ = false;
    memory_ = {};
    memory_ = device::Memory("tally of reflections",
                             index_bytes(bits) + Tally::most_rows_of(bits) * sizeof(Tally::Sums));
    slot_bits_ = bits;
  }
  // finish_rows() leaves the sums at 0.
  (is_clear_ ? memory_.first(index_bytes(slot_bits_)) : memory_).clear();
  Tally tally = tally_for(table.shot, detector);
  tally.slots = memory_.after(sizeof(Tally::Counts)).as<std::uint32_t>().data();
  tally.sums = memory_.after(index_bytes(slot_bits_)).as<Tally::Sums>().data();
  tally.counts = memory_.as<Tally::Counts>().data();
  tally.slot_bits = slot_bits_;
  tally.per_photon = per_photon_of(table.shot, *table.amplitudes.on_host());
  return tally;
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

void Tabulator::render_spots(const Shot& shot, const UploadedAmplitudes& amplitudes,
                             const Tally& tally, Stage& stage, const Target& target) {
  if (all_pixels_ && tile_room_.tiles().count == 0) {
    tile_room_ = device::TileRoom(all_pixels_->tile_count(), all_pixels_->slot_count());
  }
  for (const Shot& part : detail::parts_of(shot, stage.detector(), amplitudes.on_host())) {
    if (!part.lattices.empty() && !part.halos_alone) {
      Work work = stage.load({&part, 1}, amplitudes, target.staging);
      work.tiles = tile_room_.tiles();
      work.monitor = &target.monitor;
      work.tally = &tally;
      Queue* queue = work.queues.data();
      tally_integrated_spots(work, {}, queue);
      tally_sampled_spots(work, {}, queue);
    }
  }
}

void Tabulator::record_alone(QueuedTable& table, Stage& stage, const Target& target) {
  record(table, stage.detector(), target, [&](const Tally& tally) {
    render_spots(table.shot, table.amplitudes, tally, stage, target);
  });
}

Shoeboxes Tabulator::shoeboxes_of(const Table& table, Stage& stage, const Target& target) {
  if (table.rows.empty()) {
    return {};
  }
  std::vector<Shoebox> boxes;
  boxes.reserve(table.rows.size());
  std::int64_t pixels = 0;
  for (std::size_t row = 0; row < table.rows.size(); ++row) {
    const PixelBox& box = table.rows[row].box;
    boxes.push_back({table.keys[row], box, pixels});
    pixels += std::int64_t{box.fast_end - box.fast_begin} * (box.slow_end - box.slow_begin);
  }
  shoebox_photons_.reserve("boxes of the spots", pixels * sizeof(float));
  shoebox_photons_.first(pixels * sizeof(float)).clear();
  Tally tally = tally_for(table.shot, stage.detector());
  tally.shoeboxes = {target.staging.upload(boxes), shoebox_photons_.as<float>().data()};
  render_spots(table.shot, table.amplitudes, tally, stage, target);
  return tally.shoeboxes;
}

std::optional<Table> Tabulator::read(const QueuedTable& table, const Detector& detector,
                                     const Watcher& watcher) {
  Table made{table.shot, table.amplitudes};
  if (!table.rows || !table.rendering) {
    return made;
  }
  table.rendering->wait(watcher);
  const std::int64_t count = table.rows->rows(0, 1).on_host<std::int64_t>().front();
  if (count > Tally::most_rows_of(table.slot_bits)) {
    return std::nullopt;
  }
  most_seen_ = std::max(most_seen_.load(), count);
  const std::byte* bytes = table.rows->rows(0, pages_for(count)).on_host<std::byte>().data();
  add_sorted(
      {reinterpret_cast<const KeyedRow*>(bytes + count_bytes), static_cast<std::size_t>(count)},
      detector, made);
  return made;
}

} // namespace exabragg::render
