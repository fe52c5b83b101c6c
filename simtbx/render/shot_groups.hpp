// Checks a batch of shots, and cuts it into the runs that can share their launches.
#pragma once

#include "simtbx/render/stage.hpp"

namespace exabragg::render {

/// An entry for each shot, or none if all use the stage's.
using AmplitudesByShot = std::span<const UploadedAmplitudes* const>;

struct ShotGroup {
  std::span<const Shot> shots;
  const UploadedAmplitudes* amplitudes;
};

/// The shots themselves if all are settled, or else their settled `copies`. Throws InputError.
std::span<const Shot> settled(std::span<const Shot> shots, AmplitudesByShot amplitudes,
                              const Stage& stage, std::vector<Shot>& copies);

/// Each shot is settled, and has so many `tiles`. Throws InputError. Any thread may call this,
/// without a turn.
std::vector<ShotGroup> groups_of(std::span<const Shot> shots, AmplitudesByShot amplitudes,
                                 const Stage& stage, std::int64_t tiles, bool exact);

} // namespace exabragg::render
