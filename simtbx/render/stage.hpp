// The device's copy of what is rendered: the detector and amplitudes, uploaded once, and the
// current shots, uploaded in one copy into memory that is kept for later ones.
#pragma once

#include "policies/batch.hpp"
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

  /// Those of one shot.
  [[nodiscard]] Tiles tiles() const { return {count_, lit_.as<std::uint32_t>().data()}; }
  /// Those of several, for which it makes room.
  Tiles tiles_of(std::size_t shots);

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
  detail::Strides strides{};
  bool warm_up = false;       ///< Launch every kernel, though it has nothing to do.
  Monitor* monitor = nullptr; ///< This is told of each kernel.
};

/// A PanelFrame for each panel. Call within device::run().
device::Memory upload_panels(const Detector& detector);

/// Structure factors on the device, for as long as a copy of this object lives.
class UploadedAmplitudes {
public:
  /// `amplitudes` may be null.
  explicit UploadedAmplitudes(std::shared_ptr<const StructureFactors> amplitudes);

  [[nodiscard]] const StructureFactors* on_host() const { return amplitudes_.get(); }
  [[nodiscard]] physics::Amplitudes on_device() const;

private:
  std::shared_ptr<const StructureFactors> amplitudes_;
  device::Memory rows_, tables_, parts_;
};

/// Memory through which plans reach the device. Call within device::run().
class Cargo {
public:
  struct Part {
    device::Memory staged, on_device;
  };

  Cargo();

  /// Takes back every part. The work that used them must have ended.
  void clear();
  Part take(std::size_t bytes);

private:
  std::vector<Part> holds_; ///< Parts come from the last, which is the largest.
  std::size_t used_ = 0;
};

/// Call within device::run(), and queue all of one stage's work on one stream.
class Stage {
public:
  /// `amplitudes` may be null.
  Stage(Detector detector, std::shared_ptr<const StructureFactors> amplitudes,
        std::int64_t tile_count);

  [[nodiscard]] const Detector& detector() const { return detector_; }
  [[nodiscard]] const UploadedAmplitudes& amplitudes() const { return amplitudes_; }

  /// Plans valid shots and queues their upload. The work's plan holds until the next call.
  Work load(std::span<const Shot> shots, const UploadedAmplitudes& amplitudes, Cargo& cargo);
  /// The same for shots of the stage's own amplitudes, which it validates, in a cargo of their own.
  Work load_alone(std::span<const Shot> shots, Cargo& cargo);
  /// Has the work render the tiles once for each of its shots, each into `slots` of its own.
  void repeat(Work& work, std::int64_t slots);
  /// Work without tiles. A GPU loads each kernel at its first launch, which no shot should wait
  /// for.
  Work warm_up(Cargo& cargo);

private:
  Detector detector_;
  UploadedAmplitudes amplitudes_;
  device::Memory panels_;
  TileRoom tile_room_;

  Plan plan_;
  device::Memory angle_steps_;
};

} // namespace exabragg::render
