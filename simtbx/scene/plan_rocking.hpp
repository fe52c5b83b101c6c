// Turns a shot into the records of its rocking curves.
#pragma once

#include "simtbx/device/staging_buffer.hpp"
#include "simtbx/model/shot.hpp"
#include "simtbx/physics/partiality.hpp"

namespace exabragg::scene {

/// Queues their upload. The shot must be valid. Call within device::run().
physics::Rocking load_rocking(const Shot& shot, const Detector& detector,
                              device::StagingBuffer& staging);

} // namespace exabragg::scene
