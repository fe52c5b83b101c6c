#include "simtbx/io/bitshuffle.hpp"

#include "simtbx/io/chunk.hpp"
#include "simtbx/io/lz4.hpp"
#include "simtbx/model/error.hpp"

#include <cstring>

namespace exabragg::io {
namespace {

using exabragg::detail::block_bytes;
using exabragg::detail::Frame;
using exabragg::detail::header_bytes;

struct OneThread {
  static constexpr int threads = 1;
  static int thread() { return 0; }

  template <class Test> static int first_word(int at, int last, const Test& test) {
    for (; at + 28 <= last; at += 32) {
#pragma GCC unroll 8
      for (int own = 0; own < 32; own += 4) {
        if (test(at + own)) {
          return at + own;
        }
      }
    }
    while (at <= last && !test(at)) {
      at += 4;
    }
    return at;
  }
};

template <class Value>
EXABRAGG_INLINE void shuffle(const std::uint8_t* __restrict block, int plane,
                             std::uint8_t* __restrict planes) {
  for (int eight = 0; eight < plane; ++eight) {
    std::array<Value, 8> values;
    for (int i = 0; i < 8; ++i) {
      std::memcpy(&values[i], block + (8 * eight + i) * sizeof(Value), sizeof(Value));
    }
    detail::shuffle_eight(values, plane, planes + eight);
  }
}

/// Gives the number of bytes that it wrote.
template <class Value>
EXABRAGG_FLAT std::int64_t encode_blocks(const Frame& frame, std::uint8_t* out) {
  constexpr int whole_plane = block_bytes / sizeof(Value) / 8;
  alignas(64) std::array<std::uint32_t, block_bytes / 4> words;
  auto* planes = reinterpret_cast<std::uint8_t*>(words.data());
  std::int64_t written = 0;
  for (std::int64_t block = 0; block < frame.blocks(); ++block) {
    const int plane = frame.plane_of_block(block);
    if (plane == whole_plane) { // The compiler vectorises the loop only for a constant.
      shuffle<Value>(frame.bytes + block * block_bytes, whole_plane, planes);
    } else {
      shuffle<Value>(frame.bytes + block * block_bytes, plane, planes);
    }
    const int size = detail::Lz4Encoder(OneThread{}, words.data(), frame.size_of_block(block),
                                        plane, out + written + 4)
                         .encode();
    detail::put_big_endian(size, 4, out + written);
    written += 4 + size;
  }
  return written;
}

} // namespace

std::size_t bitshuffle_room(std::size_t frame_bytes, std::size_t bytes_per_pixel) {
  if ((bytes_per_pixel != 4 && bytes_per_pixel != 8) || frame_bytes % bytes_per_pixel != 0) {
    detail::refuse("a frame has ", frame_bytes, " bytes, in pixels of ", bytes_per_pixel,
                   ": give whole pixels of 4 or 8 bytes");
  }
  return detail::chunk_bound(frame_bytes);
}

std::span<std::byte> bitshuffle(std::span<const std::byte> frame, std::size_t bytes_per_pixel,
                                std::span<std::byte> room) {
  if (const auto needed = bitshuffle_room(frame.size(), bytes_per_pixel); room.size() < needed) {
    detail::refuse("a compressed frame has room for ", room.size(), " bytes: give ", needed);
  }
  const Frame whole{reinterpret_cast<const std::uint8_t*>(frame.data()), std::ssize(frame),
                    static_cast<int>(bytes_per_pixel)};
  auto* chunk = reinterpret_cast<std::uint8_t*>(room.data());
  const std::int64_t coded = bytes_per_pixel == 4
                                 ? encode_blocks<std::uint32_t>(whole, chunk + header_bytes)
                                 : encode_blocks<std::uint64_t>(whole, chunk + header_bytes);
  return room.first(static_cast<std::size_t>(whole.enclose(coded, chunk)));
}

} // namespace exabragg::io
