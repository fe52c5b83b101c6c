#include "simtbx/finish/compressor.hpp"

#include "simtbx/device/kokkos.hpp"
#include "simtbx/finish/lz4.hpp"
#include "simtbx/io/bitshuffle.hpp"

namespace exabragg::finish {
namespace {

using detail::block_bytes;
using detail::header_bytes;
using device::Memory;

/// A result holds the chunk's size, and then the chunk. Only the rows that it fills are copied.
constexpr std::size_t size_bytes = sizeof(std::int64_t);
constexpr std::size_t row_bytes = std::size_t{64} << 10;
/// The blocks are encoded once to learn their places, and once to be written there.
constexpr std::size_t passes = 2;
constexpr int registers = 64;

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
    return (in_blocks() + block_size - 1) / block_size;
  }
  [[nodiscard]] EXABRAGG_INLINE int size_of_block(std::int64_t block) const {
    const std::int64_t rest = in_blocks() - block * block_size;
    return static_cast<int>(rest < block_size ? rest : +block_size);
  }

  static constexpr auto block_size = static_cast<std::int64_t>(block_bytes);
};

/// Transposes a matrix of bits whose rows are bytes, by swapping ever larger squares across its
/// diagonal.
EXABRAGG_INLINE std::uint64_t transposed(std::uint64_t bits) {
  const auto swap = [&](int shift, std::uint64_t which) {
    const std::uint64_t differing = (bits ^ bits >> shift) & which;
    bits ^= differing | differing << shift;
  };
  swap(7, 0x00AA00AA00AA00AA);
  swap(14, 0x0000CCCC0000CCCC);
  swap(28, 0x00000000F0F0F0F0);
  return bits;
}

/// Eight values give one byte to each of their block's planes.
template <class Value> struct Shuffle {
  Frame frame;
  std::uint8_t* planes;

  EXABRAGG_INLINE void operator()(std::int64_t eight) const {
    constexpr int value_bytes = sizeof(Value);
    constexpr int in_block = block_bytes / value_bytes / 8;
    const std::int64_t block = eight / in_block;
    const std::int64_t plane = frame.size_of_block(block) / value_bytes / 8;
    std::array<Value, 8> values;
    for (int i = 0; i < 8; ++i) {
      values[i] = reinterpret_cast<const Value*>(frame.bytes)[8 * eight + i];
    }
    std::uint8_t* out = planes + block * Frame::block_size + eight % in_block;
    for (int byte = 0; byte < value_bytes; ++byte) {
      std::uint64_t bits = 0;
      for (int i = 0; i < 8; ++i) {
        bits |= std::uint64_t{values[i] >> 8 * byte & 255} << 8 * i;
      }
      bits = transposed(bits);
      for (int bit = 0; bit < 8; ++bit) {
        out[(8 * byte + bit) * plane] = static_cast<std::uint8_t>(bits >> 8 * bit);
      }
    }
  }
};

EXABRAGG_INLINE void put_big_endian(std::int64_t value, int count, std::uint8_t* out) {
  for (int i = 0; i < count; ++i) {
    out[i] = static_cast<std::uint8_t>(value >> 8 * (count - 1 - i));
  }
}

/// Each block is its size in four bytes, and then its code.
struct Encode {
  Frame frame;
  const std::uint32_t* planes;
  std::int64_t* ends; ///< They are counted from the first block's start.
  std::uint8_t* out;  ///< Without it, `ends` get the blocks' sizes.
  std::int64_t* taken;

  EXABRAGG_INLINE void operator()(const device::Worker& worker) const {
    for (std::int64_t block = 0; (block = worker.take(taken)) < frame.blocks();) {
      const int size = frame.size_of_block(block);
      std::uint8_t* start = out == nullptr || block == 0 ? out : out + ends[block - 1];
      const int written =
          Lz4Encoder(worker, planes + block * Frame::block_size / 4, size,
                     size / frame.value_bytes / 8, out == nullptr ? nullptr : start + 4)
              .encode();
      if (worker.thread() == 0 && out == nullptr) {
        ends[block] = 4 + written;
      } else if (worker.thread() == 0) {
        put_big_endian(written, 4, start);
      }
    }
  }
};

struct AddUp {
  using value_type = std::int64_t; // NOLINT(readability-identifier-naming): Kokkos asks for it.
  std::int64_t* ends;

  KOKKOS_FUNCTION void operator()(std::int64_t block, std::int64_t& sum, bool last_pass) const {
    sum += ends[block];
    if (last_pass) {
      ends[block] = sum;
    }
  }
};

/// Writes the chunk's size and header, and the values that are in no block.
struct Enclose {
  Frame frame;
  const std::int64_t* ends;
  std::uint8_t* result;

  EXABRAGG_INLINE void operator()(std::int64_t /*only*/) const {
    std::uint8_t* chunk = result + size_bytes;
    put_big_endian(frame.size, 8, chunk);
    put_big_endian(Frame::block_size, 4, chunk + 8);
    std::int64_t size = static_cast<std::int64_t>(header_bytes) +
                        (frame.blocks() > 0 ? ends[frame.blocks() - 1] : 0);
    for (std::int64_t i = frame.in_blocks(); i < frame.size; ++i) {
      chunk[size++] = frame.bytes[i];
    }
    *reinterpret_cast<std::int64_t*>(result) = size;
  }
};

} // namespace

Result Compressor::compress(RenderQueue& queue, const Result& frame) {
  const std::size_t bytes = frame.size() * size_of(frame.type());
  const std::size_t blocks = bytes / block_bytes + 1;
  const std::size_t room = size_bytes + header_bytes + blocks * (4 + lz4_bound(block_bytes));
  const RenderQueue::Shape shape{row_bytes / 4, ValueType::int32, room / row_bytes + 1};
  return queue.derive(frame, shape, [&](const Memory& from, const Memory& to) {
    if (planes_.size() < blocks * block_bytes) {
      ends_ = Memory("block ends", (passes + blocks) * sizeof(std::int64_t));
      planes_ = Memory("bit planes", blocks * block_bytes);
    }
    const Frame whole{from.as<std::uint8_t>().data(), static_cast<std::int64_t>(bytes),
                      static_cast<int>(size_of(frame.type()))};
    std::uint8_t* planes = planes_.as<std::uint8_t>().data();
    // Each pass has a counter of the blocks that are taken, before the ends.
    ends_.clear();
    std::int64_t* taken = ends_.as<std::int64_t>().data();
    std::int64_t* ends = taken + passes;
    std::uint8_t* result = to.as<std::uint8_t>().data();
    if (whole.value_bytes == 4) {
      device::launch_range("exabragg::shuffle", whole.eights(),
                           Shuffle<std::uint32_t>{whole, planes});
    } else {
      device::launch_range("exabragg::shuffle", whole.eights(),
                           Shuffle<std::uint64_t>{whole, planes});
    }
    Encode encode{whole, planes_.as<std::uint32_t>().data(), ends, nullptr, taken};
    device::launch_workers<registers>("exabragg::measure blocks", encode);
    Kokkos::parallel_scan(
        "exabragg::place blocks",
        Kokkos::RangePolicy<device::Space>(device::current_space(), 0, whole.blocks()),
        AddUp{ends});
    encode.out = result + size_bytes + header_bytes;
    ++encode.taken;
    device::launch_workers<registers>("exabragg::encode blocks", encode);
    device::launch_range("exabragg::enclose", 1, Enclose{whole, ends, result});
  });
}

std::span<std::byte> chunk_of(const Result& compressed) {
  const auto size = static_cast<std::size_t>(compressed.rows(0, 1).on_host<std::int64_t>().front());
  const std::size_t rows = (size_bytes + size + row_bytes - 1) / row_bytes;
  return compressed.rows(0, rows).on_host<std::byte>().subspan(size_bytes, size);
}

} // namespace exabragg::finish
