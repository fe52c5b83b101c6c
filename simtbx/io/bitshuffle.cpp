#include "simtbx/io/bitshuffle.hpp"

#include "simtbx/model/error.hpp"

#include <bitshuffle.h>

#include <new>

namespace exabragg::io {
namespace {

using exabragg::detail::block_bytes;
using exabragg::detail::header_bytes;

void write_big_endian(std::size_t value, std::span<std::byte> field) {
  for (auto byte = field.rbegin(); byte != field.rend(); ++byte, value >>= 8U) {
    *byte = static_cast<std::byte>(value);
  }
}

} // namespace

std::size_t bitshuffle_room(std::size_t frame_bytes, std::size_t bytes_per_pixel) {
  if ((bytes_per_pixel != 4 && bytes_per_pixel != 8) || frame_bytes % bytes_per_pixel != 0) {
    detail::refuse("a frame has ", frame_bytes, " bytes, in pixels of ", bytes_per_pixel,
                   ": give whole pixels of 4 or 8 bytes");
  }
  return header_bytes + bshuf_compress_lz4_bound(frame_bytes / bytes_per_pixel, bytes_per_pixel,
                                                 block_bytes / bytes_per_pixel);
}

std::span<std::byte> bitshuffle(std::span<const std::byte> frame, std::size_t bytes_per_pixel,
                                std::span<std::byte> room) {
  if (const auto needed = bitshuffle_room(frame.size(), bytes_per_pixel); room.size() < needed) {
    detail::refuse("a compressed frame has room for ", room.size(), " bytes: give ", needed);
  }
  write_big_endian(frame.size(), room.first(8));
  write_big_endian(block_bytes, room.subspan(8, 4));
  const auto size = bshuf_compress_lz4(frame.data(), room.subspan(header_bytes).data(),
                                       frame.size() / bytes_per_pixel, bytes_per_pixel,
                                       block_bytes / bytes_per_pixel);
  if (size < 0) {
    throw std::bad_alloc(); // With these sizes, only the memory for a block can be lacking.
  }
  return room.first(header_bytes + static_cast<std::size_t>(size));
}

} // namespace exabragg::io
