// Compresses frames where they were rendered, into chunks of HDF5's filter 32008: bitshuffle and
// LZ4. From a GPU, only the chunk then crosses the bus.
#pragma once

#include "simtbx/render_queue.hpp"

namespace exabragg::finish {

/// Use one with one queue.
class Compressor {
public:
  /// Queues the work, and gives what chunk_of() takes.
  Result compress(RenderQueue& queue, const Result& frame);

private:
  device::Memory planes_, ends_;
};

/// The chunk on the host, for as long as `compressed` lives.
std::span<std::byte> chunk_of(const Result& compressed);

} // namespace exabragg::finish
