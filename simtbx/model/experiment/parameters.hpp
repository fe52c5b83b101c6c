// How the parameters of an experiment are typed and declared.
//
// A part of an experiment takes a struct of parameters, whose members have the names of the job
// file's keys. A Declaration lists them. The checks of their ranges, the keys that a series may
// vary, the Python bindings and the job file's tables all follow from that list.
#pragma once

#include "simtbx/model/detector.hpp"
#include "simtbx/model/limits.hpp"

#include <algorithm>
#include <concepts>
#include <string>
#include <string_view>

namespace exabragg::experiment {

struct Automatic {
  static constexpr std::string_view word = "auto";
};
struct AtRandom {
  static constexpr std::string_view word = "random";
};
inline constexpr Automatic automatic;
inline constexpr AtRandom at_random;

// NOLINTBEGIN(misc-explicit-constructor): callers write plain numbers and words, as in a job.

/// A value, or else the word that stands in its place.
template <class T, class Word> struct Or {
  std::optional<T> given{};

  Or() = default;
  Or(Word /*word*/) {}
  template <std::convertible_to<T> From> Or(const From& value) : given(value) {}
};

/// A number of samples, or `automatic`.
using Count = Or<std::int64_t, Automatic>;

/// Two numbers, or one that stands for both.
template <class T> struct Pair : std::array<T, 2> {
  Pair(T both = {}) : Pair(both, both) {}
  Pair(T first, T second) : std::array<T, 2>{first, second} {}
};

/// Three numbers, or one that stands for all.
struct Triple : Vec3 {
  Triple(double all = 0) : Triple(all, all, all) {}
  Triple(double first, double second, double third) : Vec3{first, second, third} {}
  Triple(Vec3 each) : Vec3(each) {}

  [[nodiscard]] double least() const { return std::min({x, y, z}); }
  [[nodiscard]] double greatest() const { return std::max({x, y, z}); }
  [[nodiscard]] bool is_even() const { return x == y && y == z; }
};

// NOLINTEND(misc-explicit-constructor)

inline constexpr limits::Range seeds{0, 0x1p63};

/// Whether a series may draw a parameter for each shot.
enum class Varies : std::uint8_t {
  never,
  freely,
  tied ///< Components with equal distributions share a draw, as a cell's symmetry needs.
};

struct Rule {
  std::optional<limits::Range> range{}; ///< Of each of its numbers.
  Varies varies = Varies::never;
  /// The alternatives that give way when it is changed.
  std::array<std::string_view, 3> displaces{};
  bool one_for_all = false; ///< Whether one number may stand for all, as in a Pair or a Triple.
};

/// A specialisation has `table`, the name of the job's table, and `each(parameters, key)`, which
/// calls key(name, member) or key(name, member, Rule{...}) for each parameter.
template <class Parameters> struct Declaration;

/// The names of an enumeration's values, in their order.
template <class Enum> inline constexpr std::array<std::string_view, 0> names_of{};

/// A part whose parameters resolve to one value of the kernel's model. Its header declares
/// `Resolved resolve(Parameters&)`, which leaves the parameters as they are to be kept.
template <class Parameters, class Resolved> class Part {
public:
  /// Throws InputError.
  explicit Part(Parameters parameters)
      : parameters_(std::move(parameters)), resolved_(resolve(parameters_)) {}

  [[nodiscard]] const Parameters& parameters() const { return parameters_; }
  [[nodiscard]] const Resolved& resolved() const { return resolved_; }

private:
  Parameters parameters_;
  Resolved resolved_;
};

} // namespace exabragg::experiment
