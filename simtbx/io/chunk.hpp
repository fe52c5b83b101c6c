// The layout of a chunk of HDF5's filter 32008, and its shuffle of bits, for the host and a device.
// A header is followed by blocks, each its size in four bytes and then its bit planes in LZ4.
#pragma once

#include "simtbx/device/vendor.hpp"

#include <array>
#include <cstdint>

namespace exabragg::detail {

/// The header has the size of the frame in 8 bytes, and that of a block in 4.
inline constexpr int header_bytes = 12;
inline constexpr int block_bytes = 8192;

/// The most bytes that a frame can become. LZ4 adds up to 1 in 255 and 16 more to a block.
constexpr std::size_t chunk_bound(std::size_t frame_bytes) {
  return header_bytes + frame_bytes + frame_bytes / 255 +
         (frame_bytes / block_bytes + 1) * (4 + 16);
}

EXABRAGG_INLINE void put_big_endian(std::int64_t value, int count, std::uint8_t* out) {
  for (int i = 0; i < count; ++i) {
    out[i] = static_cast<std::uint8_t>(value >> 8 * (count - 1 - i));
  }
}

/// A frame is whole blocks, a shorter one of whole eights of values, and up to seven values more.
struct Frame {
  const std::uint8_t* bytes;
  std::int64_t size;
  int value_bytes;

  [[nodiscard]] EXABRAGG_INLINE std::int64_t eights() const { return size / value_bytes / 8; }
  [[nodiscard]] EXABRAGG_INLINE std::int64_t in_blocks() const {
    return eights() * 8 * value_bytes;
  }
  [[nodiscard]] EXABRAGG_INLINE std::int64_t blocks() const {
    return (in_blocks() + block_bytes - 1) / block_bytes;
  }
  [[nodiscard]] EXABRAGG_INLINE int size_of_block(std::int64_t block) const {
    const std::int64_t rest = in_blocks() - block * block_bytes;
    return static_cast<int>(rest < block_bytes ? rest : +block_bytes);
  }
  /// The bytes of each bit plane of a block.
  [[nodiscard]] EXABRAGG_INLINE int plane_of_block(std::int64_t block) const {
    return size_of_block(block) / value_bytes / 8;
  }

  /// Writes the header before `coded` bytes of blocks, and after them the values that are in no
  /// block. Gives the chunk's size.
  EXABRAGG_INLINE std::int64_t enclose(std::int64_t coded, std::uint8_t* chunk) const {
    put_big_endian(size, 8, chunk);
    put_big_endian(block_bytes, 4, chunk + 8);
    std::int64_t end = header_bytes + coded;
    for (std::int64_t i = in_blocks(); i < size; ++i) {
      chunk[end++] = bytes[i];
    }
    return end;
  }
};

/// Eight values give one byte to each bit plane, and these lie `plane` bytes apart. In each byte of
/// the values, a square of 8 × 8 bits is transposed by swapping ever larger parts across its
/// diagonal.
template <class Value>
EXABRAGG_INLINE void shuffle_eight(std::array<Value, 8> values, int plane, std::uint8_t* out) {
  constexpr int value_bytes = sizeof(Value);
  const auto swap = [&](int step, std::uint64_t which) {
    for (int pair = 0; pair < 4; ++pair) {
      const int low = pair + (pair & -step);
      const Value differing =
          (values[low] >> step ^ values[low + step]) & static_cast<Value>(which);
      values[low] ^= differing << step;
      values[low + step] ^= differing;
    }
  };
  swap(1, 0x5555555555555555);
  swap(2, 0x3333333333333333);
  swap(4, 0x0F0F0F0F0F0F0F0F);
  for (int bit = 0; bit < 8; ++bit) {
    for (int byte = 0; byte < value_bytes; ++byte) {
      out[(8 * byte + bit) * plane] = static_cast<std::uint8_t>(values[bit] >> 8 * byte);
    }
  }
}

} // namespace exabragg::detail
