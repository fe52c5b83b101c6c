#include "simtbx/render/stage.hpp"

#include "simtbx/device/runtime.hpp"
#include "simtbx/device/sideline.hpp"
#include "simtbx/model/error.hpp"

#include <cstring>
#include <limits>

namespace exabragg::render {
namespace {

using device::Memory;

/// Enough for the usual shot, so that not even the first allocates.
constexpr std::size_t first_capacity = std::size_t{64} << 10;

/// Makes `memory` hold at least `bytes`, with room for shots that are a little larger.
void reserve(Memory& memory, const std::string& label, std::size_t bytes,
             Memory::Place place = Memory::Place::device) {
  if (memory.size() < bytes) {
    memory = {};
    memory = Memory(label, bytes + bytes / 4, place);
  }
}

std::size_t aligned(std::size_t bytes) { return (bytes + 15) / 16 * 16; }

} // namespace

Memory upload_panels(const Detector& detector) {
  std::vector<PanelFrame> frames;
  for (const Panel& panel : detector.panels()) {
    const auto [fast_mm, slow_mm] = panel.pixel_size_mm;
    const Mat3 steps{fast_mm * panel.fast_axis, slow_mm * panel.slow_axis, panel.normal()};
    const Mat3 duals = transpose(inverse(steps));
    frames.push_back(
        {panel.origin_mm, steps.x, steps.y, steps.z, fast_mm * slow_mm, duals.x, duals.y});
  }
  return Memory::upload<PanelFrame>("panels", frames);
}

TileRoom::TileRoom(std::int64_t count) : count_(count) {
  detail::require_count("the list of tiles", static_cast<std::size_t>(count), 0,
                        std::numeric_limits<std::uint32_t>::max());
  if (device::is_gpu()) {
    lit_ = Memory("tiles", static_cast<std::size_t>(count) * sizeof(std::uint32_t));
  }
}

Stage::Stage(Detector detector, std::shared_ptr<const StructureFactors> amplitudes,
             std::int64_t tile_count)
    : detector_(std::move(detector)), amplitudes_(std::move(amplitudes)),
      panels_(upload_panels(detector_)), tile_room_(tile_count),
      staged_("shots", first_capacity, Memory::Place::staging), shots_("shots", first_capacity) {
  device::open_sideline();
  if (amplitudes_) {
    const auto share = [&](const auto& values) {
      return Memory::share("amplitudes", std::as_bytes(std::span(values)), amplitudes_);
    };
    rows_ = share(amplitudes_->rows());
    tables_ = share(amplitudes_->amplitudes());
    parts_ = share(amplitudes_->parts());
  }
}

Work Stage::load(std::span<const Shot> shots) {
  for (const Shot& shot : shots) {
    validate(shot, detector_, amplitudes_.get());
  }
  plan_.assign(shots, detector_, amplitudes_.get());

  // The queues come first, and then the flag, which is kept out of their busy cache lines.
  constexpr std::size_t flag_offset = Work::queue_count * sizeof(Queue) + 128;
  constexpr std::size_t queue_bytes = flag_offset + 16;
  std::size_t bytes = queue_bytes;
  plan_.for_each([&](const auto& list) { bytes += aligned(std::span(list).size_bytes()); });
  reserve(staged_, "shots", bytes, Memory::Place::staging);
  reserve(shots_, "shots", bytes);
  reserve(angle_steps_, "background table", plan_.angle_steps * sizeof(AngleStep));

  Work work{plan_, {}, shots_.as<Queue>().first(Work::queue_count), tile_room_.tiles()};
  std::memset(staged_.as<std::byte>().data(), 0, queue_bytes);
  std::size_t offset = queue_bytes;
  plan_.for_each(
      [&]<class T>(const std::vector<T>& list, std::span<const T>& on_device) {
        std::ranges::copy(std::as_bytes(std::span(list)), staged_.as<std::byte>().data() + offset);
        on_device = {reinterpret_cast<const T*>(shots_.as<std::byte>().data() + offset),
                     list.size()};
        offset += aligned(on_device.size_bytes());
      },
      work.scene);
  shots_.copy_from(staged_, bytes);

  work.scene.stopped = shots_.after(flag_offset).as<std::int64_t>().data();
  work.scene.panels = panels_.as<const PanelFrame>();
  work.scene.angle_steps = angle_steps_.as<AngleStep>();
  if (amplitudes_) {
    work.scene.amplitudes = {amplitudes_->box(),
                             rows_.as<const std::int32_t>(),
                             tables_.as<const double>(),
                             parts_.as<const physics::Complex<float>>(),
                             static_cast<int>(amplitudes_->tables()),
                             static_cast<int>(amplitudes_->groups().size())};
  }
  return work;
}

Work Stage::warm_up() {
  Work work = load({});
  work.tiles = {};
  work.warm_up = true;
  return work;
}

} // namespace exabragg::render
