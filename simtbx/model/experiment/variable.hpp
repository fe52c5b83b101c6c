// A quantity of a series that is fixed, listed, ramped or drawn from a distribution.
#pragma once

#include "simtbx/model/experiment/forms.hpp"
#include "simtbx/model/experiment/random.hpp"

#include <functional>

namespace exabragg::experiment {

/// One value: a number, or the numbers of a vector or of a matrix's rows.
struct Numbers : std::vector<double> {
  Numbers() = default;
  Numbers(double one) : std::vector<double>{one} {} // NOLINT(misc-explicit-constructor)
  Numbers(std::initializer_list<double> several) : std::vector<double>(several) {}
  explicit Numbers(std::span<const double> all) : std::vector<double>(all.begin(), all.end()) {}
};

/// A draw outside its key's range is made again. One number may stand for a whole second parameter.
struct Variable {
  enum class Kind : std::uint8_t {
    list,
    choice,
    poisson,
    ramp,
    uniform,
    normal,
    lognormal,
    gamma,
    fixed,
    function
  };

  Kind kind = Kind::fixed;
  std::vector<Numbers> values{};                ///< Or the parameters of a distribution.
  std::optional<std::vector<double>> weights{}; ///< Of a choice.
  std::function<Numbers(Random)> function{};

  static Variable fixed(const Numbers& value) { return {Kind::fixed, {value}}; }
  /// In turn, starting again at the end.
  static Variable list(std::vector<Numbers> all) { return {Kind::list, std::move(all)}; }
  /// In straight lines through values that are evenly spread over the series.
  static Variable ramp(std::vector<Numbers> all) { return {Kind::ramp, std::move(all)}; }
  static Variable choice(std::vector<Numbers> all, std::optional<std::vector<double>> shares = {}) {
    return {Kind::choice, std::move(all), std::move(shares)};
  }
  /// For whole numbers, both ends are included.
  static Variable uniform(const Numbers& low, const Numbers& high) {
    return {Kind::uniform, {low, high}};
  }
  static Variable normal(const Numbers& mean, const Numbers& sigma) {
    return {Kind::normal, {mean, sigma}};
  }
  /// `sigma` is that of the natural logarithm.
  static Variable lognormal(const Numbers& median, const Numbers& sigma) {
    return {Kind::lognormal, {median, sigma}};
  }
  static Variable gamma(const Numbers& mean, const Numbers& sigma) {
    return {Kind::gamma, {mean, sigma}};
  }
  /// Whole numbers, up to the mean + 6√mean + 2.
  static Variable poisson(double mean) { return {Kind::poisson, {mean}}; }
  static Variable drawn_by(std::function<Numbers(Random)> draw) {
    return {.kind = Kind::function, .function = std::move(draw)};
  }
};

template <>
inline constexpr auto names_of<Variable::Kind> =
    std::to_array<std::string_view>({"list", "choice", "poisson", "ramp", "uniform", "normal",
                                     "lognormal", "gamma", "fixed", "function"});

/// The names of the kinds, apart from the last two, that a key of this form takes.
std::vector<std::string_view> kinds_for(const Form& form);

/// A variable that has been checked against the form of its key.
class Key {
public:
  /// `count` is that of the series' shots. Throws InputError.
  Key(Form form, Variable variable, std::int64_t count);

  [[nodiscard]] const Form& form() const { return form_; }
  /// Whether the lattices of one shot get different values.
  [[nodiscard]] bool is_random() const;
  /// Whether every shot gets the same value.
  [[nodiscard]] bool is_fixed() const;
  /// Of a quantity that counts, the most that can be drawn.
  [[nodiscard]] double highest() const { return highest_; }
  /// Throws InputError.
  [[nodiscard]] Numbers draw(Random& random, std::int64_t number) const;

private:
  [[nodiscard]] std::string key() const;
  [[nodiscard]] std::string range_remedy() const;
  [[nodiscard]] bool holds(const Numbers& value) const;
  void require_value(const Numbers& value) const;
  void prepare_choice();
  void prepare_spread();
  [[nodiscard]] Numbers draw_once(Random& random, std::int64_t number) const;
  [[nodiscard]] Numbers on_ramp(std::int64_t number) const;
  [[nodiscard]] double from_spread(Random& random, double first, double second) const;

  Form form_;
  limits::Range range_;
  Variable variable_;
  std::int64_t count_;
  double highest_ = 0;
  std::vector<double> ends_; ///< The running sum of a choice's weights.
};

} // namespace exabragg::experiment
