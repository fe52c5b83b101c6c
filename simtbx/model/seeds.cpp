#include "simtbx/model/seeds.hpp"

#include <algorithm>
#include <vector>

namespace exabragg::detail {
namespace {

using Word = std::uint32_t;
constexpr std::size_t pool_size = 4;

Word folded(Word word) { return word ^ word >> 16; }

/// Scrambles each word that it is given with another multiplier.
struct Scrambler {
  Word multiplier, step;

  Word operator()(Word word) {
    word ^= multiplier;
    multiplier *= step;
    return folded(word * multiplier);
  }
};

/// A number has a second word only if it needs one.
void append(std::vector<Word>& words, std::span<const std::uint64_t> numbers) {
  for (const std::uint64_t number : numbers) {
    words.push_back(static_cast<Word>(number));
    if (number >> 32 != 0) {
      words.push_back(static_cast<Word>(number >> 32));
    }
  }
}

} // namespace

std::array<std::uint64_t, 4> seed_state(std::span<const std::uint64_t> entropy,
                                        std::span<const std::uint64_t> key) {
  std::vector<Word> words;
  words.reserve(2 * (pool_size + key.size()));
  append(words, entropy);
  words.resize(std::max(words.size(), pool_size));
  append(words, key);

  Scrambler going_in{0x43B0D7E5, 0x931E8875};
  for (std::size_t i = 0; i < pool_size; ++i) {
    words[i] = going_in(words[i]);
  }
  for (std::size_t from = 0; from < words.size(); ++from) {
    for (std::size_t to = 0; to < pool_size; ++to) {
      if (to != from) {
        words[to] = folded(0xCA01F9DD * words[to] - 0x4973F715 * going_in(words[from]));
      }
    }
  }

  Scrambler coming_out{0x8B51F9DD, 0x58F38DED};
  std::array<std::uint64_t, 4> state{};
  for (std::size_t i = 0; i < 2 * state.size(); ++i) {
    state[i / 2] |= std::uint64_t{coming_out(words[i % pool_size])} << 32 * (i % 2);
  }
  return state;
}

} // namespace exabragg::detail
