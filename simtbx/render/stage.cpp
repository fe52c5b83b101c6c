#include "simtbx/render/stage.hpp"

#include <cstring>
#include <utility>

namespace exabragg::render {

using device::aligned;

Stage::Stage(Detector detector, std::shared_ptr<const StructureFactors> amplitudes,
             device::TileRoom tile_room)
    : detector_(std::move(detector)), amplitudes_(std::move(amplitudes)),
      panels_(upload_panels(detector_)), tile_room_(std::move(tile_room)) {}

Work Stage::load(std::span<const Shot> shots, const UploadedAmplitudes& amplitudes,
                 StagingBuffer& staging) {
  plan_.assign(shots, detector_, amplitudes.on_host());

  // The queues come first, and then the flag, which is kept out of their busy cache lines.
  constexpr std::size_t flag_offset = Work::queue_count * sizeof(Queue) + 128;
  constexpr std::size_t queue_bytes = flag_offset + 16;
  std::size_t bytes = queue_bytes;
  plan_.for_each([&](const auto& list) { bytes += aligned(std::span(list).size_bytes()); });
  const StagingBuffer::Part part = staging.take(bytes);
  angle_steps_.reserve("background table", plan_.angle_steps * sizeof(AngleStep));

  Work work{
      plan_, {}, part.on_device.as<Queue>().first(Work::queue_count), tile_room_.tiles(), &lists_};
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

Work Stage::load_alone(std::span<const Shot> shots, StagingBuffer& staging) {
  for (const Shot& shot : shots) {
    validate(shot, detector_, amplitudes_.on_host());
  }
  staging.clear();
  return load(shots, amplitudes_, staging);
}

void Stage::repeat(Work& work, std::int64_t slots) {
  work.strides = {static_cast<std::uint32_t>(work.tiles.count), slots};
  work.tiles = tile_room_.tiles_of(plan_.exposures.size());
}

Work Stage::warm_up(StagingBuffer& staging) {
  Work work = load({}, amplitudes_, staging);
  work.tiles = {};
  work.warm_up = true;
  return work;
}

} // namespace exabragg::render
