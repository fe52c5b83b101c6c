// What can be done with any declared parameter: to describe its form, check it and set it.
#pragma once

#include "simtbx/model/error.hpp"
#include "simtbx/model/experiment/parameters.hpp"

#include <initializer_list>

namespace exabragg::experiment {

/// The values that a parameter takes, for callers whose types are known only at run time.
struct Form {
  enum class Element : std::uint8_t { real, whole, flag, text, part };

  std::string name{};
  Element element = Element::real;
  std::vector<int> shape{}; ///< -1 stands for any length.
  int bits = 64;            ///< Of a whole number.
  bool is_optional = false;
  std::string_view word{};                 ///< It may stand in place of a value.
  std::vector<std::string_view> choices{}; ///< Of a text; any if there are none.
  Rule rule{};
};

/// A type as an array of `Scalar`s with no gaps.
template <class T> struct Layout {
  using Scalar = T;
  static std::vector<int> shape() { return {}; }
};
template <class Entry, int count> struct LayoutOfSeveral {
  using Scalar = typename Layout<Entry>::Scalar; // NOLINT(readability-redundant-typename)
  static std::vector<int> shape() {
    std::vector<int> lengths = Layout<Entry>::shape();
    lengths.insert(lengths.begin(), count);
    return lengths;
  }
};
template <> struct Layout<Vec3> : LayoutOfSeveral<double, 3> {};
template <> struct Layout<Triple> : Layout<Vec3> {};
template <> struct Layout<Mat3> : LayoutOfSeveral<Vec3, 3> {};
template <> struct Layout<PixelBox> : LayoutOfSeveral<int, 5> {};
template <class T> struct Layout<Pair<T>> : LayoutOfSeveral<T, 2> {};
template <class T, std::size_t n> struct Layout<std::array<T, n>> : LayoutOfSeveral<T, n> {};
template <class T> struct Layout<std::vector<T>> : LayoutOfSeveral<T, -1> {};

template <class T>
using ScalarOf = typename Layout<T>::Scalar; // NOLINT(readability-redundant-typename)
template <class T>
concept Numeric = std::is_arithmetic_v<ScalarOf<T>> && !std::same_as<T, bool>;

template <class T, template <class...> class Template> inline constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;
template <class T> inline constexpr std::string_view word_of{};
template <class T, class Word> inline constexpr std::string_view word_of<Or<T, Word>> = Word::word;

template <Numeric T> std::span<const ScalarOf<T>> numbers_of(const T& value) {
  using Scalar = ScalarOf<T>;
  if constexpr (is_a<T, std::vector>) {
    return {reinterpret_cast<const Scalar*>(value.data()),
            std::span(value).size_bytes() / sizeof(Scalar)};
  } else {
    return {reinterpret_cast<const Scalar*>(&value),
            std::span(&value, 1).size_bytes() / sizeof(Scalar)};
  }
}

/// The reverse of numbers_of(). One number stands for all. Throws InputError.
template <Numeric T> T from_numbers(std::span<const ScalarOf<T>> numbers) {
  T value{};
  if constexpr (is_a<T, std::vector>) {
    value.resize(numbers.size_bytes() / sizeof(value[0]));
  }
  const auto own = numbers_of(value);
  auto* first = const_cast<ScalarOf<T>*>(own.data());
  if (numbers.size() == 1) {
    std::fill_n(first, own.size(), numbers[0]);
  } else {
    detail::require_count("a value", numbers.size(), own.size(), own.size());
    std::ranges::copy(numbers, first);
  }
  return value;
}

/// Calls `use` with the value within any optional and Or, if there is one.
template <class T, class Use> void if_given(const T& member, const Use& use) {
  if constexpr (is_a<T, std::optional>) {
    if (member) {
      if_given(*member, use);
    }
  } else if constexpr (is_a<T, Or>) {
    if_given(member.given, use);
  } else {
    use(member);
  }
}

template <class T> void describe(Form& form, std::type_identity<T> /*type*/) {
  using Element = Form::Element;
  if constexpr (is_a<T, std::optional>) {
    form.is_optional = true;
    describe(form, std::type_identity<typename T::value_type>{});
  } else if constexpr (is_a<T, Or>) {
    form.word = word_of<T>;
    describe(form, std::type_identity<typename decltype(T::given)::value_type>{});
  } else if constexpr (std::is_enum_v<T> || std::same_as<T, std::string>) {
    form.element = Element::text;
    form.choices = {names_of<T>.begin(), names_of<T>.end()};
  } else if constexpr (Numeric<T>) {
    form.element = std::integral<ScalarOf<T>> ? Element::whole : Element::real;
    form.shape = Layout<T>::shape();
    form.bits = 8 * sizeof(ScalarOf<T>);
    form.rule.one_for_all |= is_a<T, Pair> || std::same_as<T, Triple>;
  } else {
    form.element = std::same_as<T, bool> ? Element::flag : Element::part;
    form.shape = Layout<T>::shape();
  }
}

template <class Parameters> std::vector<Form> forms_of() {
  std::vector<Form> forms;
  const Parameters defaults{};
  Declaration<Parameters>::each(
      defaults, [&]<class T>(std::string_view name, const T& /*member*/, const Rule& rule = {}) {
        describe(forms.emplace_back(Form{.name = std::string(name), .rule = rule}),
                 std::type_identity<T>{});
      });
  return forms;
}

/// Refuses a number outside the range that is declared for it.
template <class Parameters> void require_ranges(const Parameters& parameters) {
  using Declared = Declaration<Parameters>;
  Declared::each(parameters, [](std::string_view name, const auto& member, const Rule& rule = {}) {
    if_given(member, [&]<class T>(const T& value) {
      if constexpr (Numeric<T>) {
        for (const auto each : numbers_of(value)) {
          const auto number = static_cast<double>(each);
          if (rule.range &&
              (std::isnan(number) || number < rule.range->low || number > rule.range->high)) {
            detail::require_within(detail::worded(Declared::table, '.', name), number, *rule.range);
          }
        }
      }
    });
  });
}

template <class T> void assign(T& member, std::span<const double> numbers) {
  if constexpr (is_a<T, std::optional>) {
    if constexpr (std::default_initializable<typename T::value_type>) {
      assign(member.emplace(), numbers);
    }
  } else if constexpr (is_a<T, Or>) {
    assign(member.given, numbers);
  } else if constexpr (std::same_as<ScalarOf<T>, double>) {
    member = from_numbers<T>(numbers);
  } else if constexpr (std::same_as<T, std::int64_t>) {
    member = std::llround(numbers.front());
  }
}

/// Sets the numeric parameter of that name.
template <class Parameters>
void set(Parameters& parameters, std::string_view wanted, std::span<const double> numbers) {
  Declaration<Parameters>::each(parameters,
                                [&](std::string_view name, auto& member, const Rule& = {}) {
                                  if (name == wanted) {
                                    assign(member, numbers);
                                  }
                                });
}

/// Removes the alternatives of a parameter that is about to be set.
template <class Parameters> void make_way(Parameters& parameters, const Rule& rule) {
  Declaration<Parameters>::each(
      parameters, [&]<class T>(std::string_view name, T& member, const Rule& = {}) {
        if constexpr (is_a<T, std::optional>) {
          if (std::ranges::find(rule.displaces, name) != rule.displaces.end()) {
            member.reset();
          }
        }
      });
}

/// A parameter's name, and whether it was given.
struct Given {
  std::string_view name;
  bool is_given;

  template <class T>
  Given(std::string_view key, const std::optional<T>& value)
      : name(key), is_given(value.has_value()) {}
};

/// The name of the only alternative that is given. Throws InputError.
std::string_view the_one_given(std::string_view table, std::initializer_list<Given> alternatives);
/// Refuses any of `parameters` that is given.
void refuse_unused(std::string_view table, std::string_view reason,
                   std::initializer_list<Given> parameters);
/// Refuses a number of samples, which the continuous method has no use for.
void refuse_count(std::string_view key, std::optional<std::int64_t> count);

/// A number, or a list in brackets, as messages show it.
std::string shown(double value, int digits = 6);
std::string shown(std::span<const double> values, int digits = 6);
std::string shown(const Mat3& matrix);

} // namespace exabragg::experiment
