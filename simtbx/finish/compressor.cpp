#include "simtbx/finish/compressor.hpp"

#include "simtbx/device/kokkos.hpp"
#include "simtbx/device/worker.hpp"
#include "simtbx/io/chunk.hpp"
#include "simtbx/io/lz4.hpp"

namespace exabragg::finish {
namespace {

using detail::block_bytes;
using detail::Frame;
using detail::header_bytes;
using device::Memory;

/// A result holds the chunk's size, and then the chunk. Only the rows that it fills are copied.
constexpr std::size_t size_bytes = sizeof(std::int64_t);
constexpr std::size_t row_bytes = std::size_t{64} << 10;
/// The blocks are encoded once to learn their places, and once to be written there.
constexpr std::size_t passes = 2;
constexpr int registers = 64;

template <class Value> struct Shuffle {
  Frame frame;
  std::uint8_t* planes;

  EXABRAGG_INLINE void operator()(std::int64_t eight) const {
    constexpr int in_block = block_bytes / sizeof(Value) / 8;
    const std::int64_t block = eight / in_block;
    std::array<Value, 8> values;
    for (int i = 0; i < 8; ++i) {
      values[i] = reinterpret_cast<const Value*>(frame.bytes)[8 * eight + i];
    }
    detail::shuffle_eight(values, frame.plane_of_block(block),
                          planes + block * block_bytes + eight % in_block);
  }
};

/// Each lane of a worker tests one word.
struct LaneSearcher {
  static constexpr int threads = device::worker_threads;
  const device::Worker& worker;

  [[nodiscard]] EXABRAGG_INLINE int thread() const { return worker.thread(); }

  template <class Test>
  [[nodiscard]] EXABRAGG_INLINE int first_word(int at, int last, const Test& test) const {
    for (;; at += 4 * device::lanes) {
      const device::LaneBits found = worker.vote([&](int l) {
        const int own = at + 4 * worker.lane(l);
        return own > last || test(own);
      });
      if (found != 0) {
        return at + 4 * device::lowest_bit(found);
      }
    }
  }
};

struct Encode {
  Frame frame;
  const std::uint32_t* planes;
  std::int64_t* ends; ///< They are counted from the first block's start.
  std::uint8_t* out;  ///< Without it, `ends` get the blocks' sizes.
  std::int64_t* taken;

  EXABRAGG_INLINE void operator()(const device::Worker& worker) const {
    for (std::int64_t block = 0; (block = worker.take(taken)) < frame.blocks();) {
      std::uint8_t* start = out == nullptr || block == 0 ? out : out + ends[block - 1];
      const int written =
          detail::Lz4Encoder<LaneSearcher>({worker}, planes + block * block_bytes / 4,
                                           frame.size_of_block(block), frame.plane_of_block(block),
                                           out == nullptr ? nullptr : start + 4)
              .encode();
      if (worker.thread() == 0 && out == nullptr) {
        ends[block] = 4 + written;
      } else if (worker.thread() == 0) {
        detail::put_big_endian(written, 4, start);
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
    const std::int64_t coded = frame.blocks() > 0 ? ends[frame.blocks() - 1] : 0;
    *reinterpret_cast<std::int64_t*>(result) = frame.enclose(coded, result + size_bytes);
  }
};

} // namespace

Result Compressor::compress(RenderQueue& queue, const Result& frame) {
  const std::size_t bytes = frame.size() * size_of(frame.type());
  const std::size_t blocks = bytes / block_bytes + 1;
  const std::size_t room = size_bytes + detail::chunk_bound(bytes);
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
