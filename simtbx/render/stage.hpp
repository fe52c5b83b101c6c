// The device's copy of what is rendered: the detector and amplitudes, uploaded once, and the
// current shots, uploaded in one copy into memory that is kept for later ones.
#pragma once

#include "policies/batch.hpp"
#include "simtbx/device/monitor.hpp"
#include "simtbx/device/staging_buffer.hpp"
#include "simtbx/scene/plan.hpp"
#include "simtbx/scene/uploads.hpp"
#include "simtbx/spots/builder.hpp"

namespace exabragg::render {

using namespace scene;
using device::Queue;
using device::StagingBuffer;
using device::Tiles;

struct Tally;

/// Everything that the kernels of one rendering need, but for the policy and the accumulator.
struct Work {
  static constexpr int queue_count = 9;

  const Plan& plan; ///< The scene's lists, on the host.
  Scene scene;
  std::span<Queue> queues; ///< One for each kernel.
  Tiles tiles;
  spots::ListBuilder* lists;
  detail::Strides strides{};
  bool warm_up = false;               ///< Launch every kernel, though it has nothing to do.
  device::Monitor* monitor = nullptr; ///< Told of each kernel.
  /// If there is one, the spots add to it too. It needs the full detector, in float32.
  const Tally* tally = nullptr;
  std::span<const device::Memory> images{}; ///< Each of the plan's, with a float for each slot.
};

/// Call within device::run(), and queue all of one stage's work on one stream.
class Stage {
public:
  /// `amplitudes` may be null.
  Stage(Detector detector, std::shared_ptr<const StructureFactors> amplitudes,
        device::TileRoom tile_room);

  [[nodiscard]] const Detector& detector() const { return detector_; }
  [[nodiscard]] const UploadedAmplitudes& amplitudes() const { return amplitudes_; }

  /// Plans valid shots and queues their upload. The work's plan holds until the next call.
  Work load(std::span<const Shot> shots, const UploadedAmplitudes& amplitudes,
            StagingBuffer& staging);
  /// The same for shots of the stage's own amplitudes, which it validates, alone in the buffer.
  Work load_alone(std::span<const Shot> shots, StagingBuffer& staging);
  /// Has the work render the tiles once for each of its shots, each into `slots` of its own.
  void repeat(Work& work, std::int64_t slots);
  /// Work without tiles. A GPU loads each kernel at its first launch, which no shot should wait
  /// for.
  Work warm_up(StagingBuffer& staging);

private:
  Detector detector_;
  UploadedAmplitudes amplitudes_;
  device::Memory panels_;
  device::TileRoom tile_room_;

  Plan plan_;
  device::Memory angle_steps_;
  spots::ListBuilder lists_;
};

} // namespace exabragg::render
