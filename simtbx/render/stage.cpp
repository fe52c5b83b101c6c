#include "simtbx/render/stage.hpp"

#include "simtbx/device/runtime.hpp"
#include "simtbx/model/error.hpp"

#include <cstring>
#include <limits>
#include <utility>

namespace exabragg::render {
namespace {

using device::Memory;

/// Enough for the usual shot, so that not even the first allocates.
constexpr std::size_t first_capacity = std::size_t{64} << 10;

/// Makes `memory` hold at least `bytes`, with room for shots that are a little larger.
void reserve(Memory& memory, const std::string& label, std::size_t bytes) {
  if (memory.size() < bytes) {
    memory = {};
    memory = Memory(label, bytes + bytes / 4);
  }
}

std::size_t aligned(std::size_t bytes, std::size_t unit = 16) {
  return (bytes + unit - 1) / unit * unit;
}

Cargo::Part new_hold(std::size_t bytes) {
  return {Memory("shots", bytes, Memory::Place::staging), Memory("shots", bytes)};
}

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

Tiles TileRoom::tiles_of(std::size_t shots) {
  const std::int64_t count = count_ * static_cast<std::int64_t>(shots);
  if (device::is_gpu()) {
    reserve(lit_, "tiles", static_cast<std::size_t>(count) * sizeof(std::uint32_t));
  }
  return {count, tiles().lit};
}

UploadedAmplitudes::UploadedAmplitudes(std::shared_ptr<const StructureFactors> amplitudes)
    : amplitudes_(std::move(amplitudes)) {
  if (amplitudes_) {
    const auto share = [&](const auto& values) {
      return Memory::share("amplitudes", std::as_bytes(std::span(values)), amplitudes_);
    };
    rows_ = share(amplitudes_->rows());
    tables_ = share(amplitudes_->amplitudes());
    parts_ = share(amplitudes_->parts());
  }
}

physics::Amplitudes UploadedAmplitudes::on_device() const {
  if (!amplitudes_) {
    return {};
  }
  return {amplitudes_->box(),
          rows_.as<const std::int32_t>(),
          tables_.as<const double>(),
          parts_.as<const physics::Complex<float>>(),
          static_cast<int>(amplitudes_->tables()),
          static_cast<int>(amplitudes_->groups().size())};
}

Cargo::Cargo() : holds_{new_hold(first_capacity)} {}

void Cargo::clear() {
  holds_.erase(holds_.begin(), holds_.end() - 1);
  used_ = 0;
}

Cargo::Part Cargo::take(std::size_t bytes) {
  bytes = aligned(bytes, 128);
  if (const std::size_t needed = used_ + bytes; needed > holds_.back().staged.size()) {
    holds_.push_back(new_hold(needed + needed / 4));
    used_ = 0;
  }
  const std::size_t offset = std::exchange(used_, used_ + bytes);
  return {holds_.back().staged.after(offset), holds_.back().on_device.after(offset)};
}

Stage::Stage(Detector detector, std::shared_ptr<const StructureFactors> amplitudes,
             std::int64_t tile_count)
    : detector_(std::move(detector)), amplitudes_(std::move(amplitudes)),
      panels_(upload_panels(detector_)), tile_room_(tile_count) {}

Work Stage::load(std::span<const Shot> shots, const UploadedAmplitudes& amplitudes, Cargo& cargo) {
  plan_.assign(shots, detector_, amplitudes.on_host());

  // The queues come first, and then the flag, which is kept out of their busy cache lines.
  constexpr std::size_t flag_offset = Work::queue_count * sizeof(Queue) + 128;
  constexpr std::size_t queue_bytes = flag_offset + 16;
  std::size_t bytes = queue_bytes;
  plan_.for_each([&](const auto& list) { bytes += aligned(std::span(list).size_bytes()); });
  const Cargo::Part part = cargo.take(bytes);
  reserve(angle_steps_, "background table", plan_.angle_steps * sizeof(AngleStep));

  Work work{plan_, {}, part.on_device.as<Queue>().first(Work::queue_count), tile_room_.tiles()};
  std::memset(part.staged.as<std::byte>().data(), 0, queue_bytes);
  std::size_t offset = queue_bytes;
  plan_.for_each(
      [&]<class T>(const std::vector<T>& list, std::span<const T>& on_device) {
        std::ranges::copy(std::as_bytes(std::span(list)),
                          part.staged.as<std::byte>().data() + offset);
        on_device = {reinterpret_cast<const T*>(part.on_device.as<std::byte>().data() + offset),
                     list.size()};
        offset += aligned(on_device.size_bytes());
      },
      work.scene);
  part.on_device.copy_from(part.staged, bytes);

  work.scene.stopped = part.on_device.after(flag_offset).as<std::int64_t>().data();
  work.scene.panels = panels_.as<const PanelFrame>();
  work.scene.angle_steps = angle_steps_.as<AngleStep>();
  work.scene.amplitudes = amplitudes.on_device();
  return work;
}

Work Stage::load_alone(std::span<const Shot> shots, Cargo& cargo) {
  for (const Shot& shot : shots) {
    validate(shot, detector_, amplitudes_.on_host());
  }
  cargo.clear();
  return load(shots, amplitudes_, cargo);
}

void Stage::repeat(Work& work, std::int64_t slots) {
  work.strides = {static_cast<std::uint32_t>(work.tiles.count), slots};
  work.tiles = tile_room_.tiles_of(plan_.exposures.size());
}

Work Stage::warm_up(Cargo& cargo) {
  Work work = load({}, amplitudes_, cargo);
  work.tiles = {};
  work.warm_up = true;
  return work;
}

} // namespace exabragg::render
