// Compresses a frame as HDF5's filter 32008 does with LZ4, for FrameWriter::append.
// Any number of threads may call these at once.
#pragma once

#include <cstddef>
#include <span>

namespace exabragg::io {

/// The room that bitshuffle() needs for a frame of `frame_bytes`.
std::size_t bitshuffle_room(std::size_t frame_bytes, std::size_t bytes_per_pixel);

/// Writes the frame's chunk at the start of `room`, and returns the part that it fills.
/// Throws InputError if the room is too small, or the frame is not whole pixels of 4 or 8 bytes.
std::span<std::byte> bitshuffle(std::span<const std::byte> frame, std::size_t bytes_per_pixel,
                                std::span<std::byte> room);

} // namespace exabragg::io
