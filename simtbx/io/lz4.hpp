// A small encoder of LZ4's block format, for bit planes. It looks for two kinds of repeat only: a
// run of one byte, and a stretch that the plane before has too. That needs no table, so a worker's
// lanes can search a row of words at once. On noisy frames one CPU thread is faster with it than
// with liblz4. The format is in LZ4's doc/lz4_Block_format.md.
#pragma once

#include "simtbx/device/vendor.hpp"

#include <cstdint>

namespace exabragg::detail {

/// A `Searcher` has `threads` threads, which all make the same calls. Its `thread()` is their rank,
/// and its `first_word(at, last, test)` gives the first word from byte `at` to byte `last` that
/// passes the test, or else the one after them.
template <class Searcher> class Lz4Encoder {
public:
  /// `words` hold `size` bytes, a multiple of 4, in planes of `plane` bytes. Without `out`, the
  /// bytes are only counted.
  EXABRAGG_INLINE Lz4Encoder(Searcher searcher, const std::uint32_t* words, int size, int plane,
                             std::uint8_t* out)
      : searcher_(searcher), words_(words), bytes_(reinterpret_cast<const std::uint8_t*>(words)),
        size_(size), plane_(plane % 4 == 0 ? plane : size), out_(out) {}

  /// Gives the size of the encoded block.
  EXABRAGG_INLINE int encode() {
    // No match may begin in the last 12 bytes, or reach into the last 5.
    const int last_start = size_ - 12;
    const auto begins = [&](int at) {
      return repeats(at, 1) || (at >= plane_ && repeats(at, plane_));
    };
    int done = 0;
    for (int at = 4; (at = searcher_.first_word(at, last_start, begins)) <= last_start;) {
      const int offset = repeats(at, 1) ? 1 : plane_;
      int begin = at;
      while (begin > done && begin > offset && bytes_[begin - 1] == bytes_[begin - 1 - offset]) {
        --begin;
      }
      int end = searcher_.first_word(at + 4, last_start,
                                     [&](int next) { return !repeats(next, offset); });
      while (end < size_ - 5 && bytes_[end] == bytes_[end - offset]) {
        ++end;
      }
      put_literals(done, begin, end - begin - shortest_match);
      put(offset & 255);
      put(offset >> 8);
      put_length(end - begin - shortest_match);
      done = end;
      at = (end + 3) & -4;
    }
    put_literals(done, size_, 0);
    return written_;
  }

private:
  static constexpr int shortest_match = 4;
  static constexpr int in_token = 15; ///< A token holds two lengths up to this.

  /// Whether the word at byte `at` equals the bytes that lie `offset` before it.
  [[nodiscard]] EXABRAGG_INLINE bool repeats(int at, int offset) const {
    return words_[at / 4] ==
           (offset == 1 ? bytes_[at - 1] * 0x01010101U : words_[(at - offset) / 4]);
  }

  EXABRAGG_INLINE void put(int byte) {
    if (out_ != nullptr && searcher_.thread() == 0) {
      out_[written_] = static_cast<std::uint8_t>(byte);
    }
    ++written_;
  }

  /// Adds what the token cannot hold of a length.
  EXABRAGG_INLINE void put_length(int length) {
    for (length -= in_token; length >= 0; length -= 255) {
      put(length < 255 ? length : 255);
    }
  }

  /// Begins a sequence with the bytes `from` one place `to` another.
  EXABRAGG_INLINE void put_literals(int from, int to, int match) {
    const int count = to - from;
    put((count < in_token ? count : +in_token) << 4 | (match < in_token ? match : +in_token));
    put_length(count);
    for (int i = searcher_.thread(); out_ != nullptr && i < count; i += Searcher::threads) {
      out_[written_ + i] = bytes_[from + i];
    }
    written_ += count;
  }

  Searcher searcher_;
  const std::uint32_t* words_;
  const std::uint8_t* bytes_;
  int size_, plane_;
  std::uint8_t* out_;
  int written_ = 0;
};

} // namespace exabragg::detail
