// How a sample moves through the beam in the course of a sweep, and the fluence that it meets.
// Time is counted in frames from the sweep's start.
#pragma once

#include "simtbx/physics/sample.hpp"

#include <memory>
#include <vector>

namespace exabragg {

/// Vectors are in the laboratory frame at scan angle 0, and turn with the scan.
struct Course {
  /// A sweep is followed in steps of up to so many degrees.
  static constexpr int step_deg = 4;

  Mat3 body_axes = identity; ///< One row for each of the sample's sizes.
  Vec3 offset_um{};          ///< Of its centre, at the start.
  Vec3 travel_um{};          ///< In one frame.
  Vec3 axis{1, 0, 0};
  double first_deg = 0, width_deg = 0;
  Mat3 beam_axes = identity; ///< The rows u, v and t. They do not turn.

  double fluence_per_um2 = 0; ///< In this frame.
  std::int64_t frames_before = 0;
  /// The fluence up to the start of each frame. Without it, all frames are like this one.
  std::shared_ptr<const std::vector<double>> fluences_so_far{};

  [[nodiscard]] physics::Pose pose_at(double time) const;
  [[nodiscard]] double fluence_until(double time) const;

  /// The time of one step, in which a sample of this length turns and travels little.
  [[nodiscard]] double step_for(double length_um) const;

  /// One step of the sweep, or the first `share` of it, with all the fluence that it has had.
  struct Step {
    std::int64_t number;
    double share, fluence_per_um2;
  };
  /// The steps of time `step` up to `time`. Without travel, later turns add to the first.
  [[nodiscard]] std::vector<Step> steps_until(double time, double step) const;
};

} // namespace exabragg
