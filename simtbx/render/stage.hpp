// The device's copy of what is rendered: the detector and amplitudes, uploaded once, and the
// current shots, uploaded in one copy into memory that is kept for the next.
#pragma once

#include "simtbx/device/memory.hpp"
#include "simtbx/render/plan.hpp"

namespace exabragg::render {

class Monitor;

/// How one kernel's workers share out its tiles. Both start at 0.
struct Queue {
  std::int64_t listed, taken;
};

/// A policy's tiles.
struct Tiles {
  std::int64_t count = 0;
  std::uint32_t* lit = nullptr; ///< On a GPU, room to list them all.
};

/// Owns the memory of Tiles.
class TileRoom {
public:
  TileRoom() = default;
  explicit TileRoom(std::int64_t count);

  [[nodiscard]] Tiles tiles() const { return {count_, lit_.as<std::uint32_t>().data()}; }

private:
  std::int64_t count_ = 0;
  device::Memory lit_;
};

/// Everything that the kernels of one rendering need, but for the policy and the accumulator.
struct Work {
  static constexpr int queue_count = 9;

  const Plan& plan; ///< The scene's lists, on the host.
  Scene scene;
  std::span<Queue> queues; ///< One for each kernel.
  Tiles tiles;
  bool warm_up = false;       ///< Launch every kernel, though it has nothing to do.
  Monitor* monitor = nullptr; ///< This is told of each kernel.
};

/// A PanelFrame for each panel. Call within device::run().
device::Memory upload_panels(const Detector& detector);

class Stage {
public:
  /// `amplitudes` may be null.
  Stage(Detector detector, std::shared_ptr<const StructureFactors> amplitudes,
        std::int64_t tile_count);

  [[nodiscard]] const Detector& detector() const { return detector_; }

  /// Validates the shots and queues their upload. The result holds until the next call, which must
  /// follow a fence. Call within device::run().
  Work load(std::span<const Shot> shots);
  /// Work without tiles. A GPU loads each kernel at its first launch, which no shot should wait
  /// for.
  Work warm_up();

private:
  Detector detector_;
  std::shared_ptr<const StructureFactors> amplitudes_;
  device::Memory panels_, rows_, tables_, parts_;
  TileRoom tile_room_;

  Plan plan_;
  device::Memory staged_, shots_, angle_steps_;
};

} // namespace exabragg::render
