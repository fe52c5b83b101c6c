#include "simtbx/model/experiment/variable.hpp"

#include <limits>
#include <numeric>

namespace exabragg::experiment {

using namespace detail;
using Kind = Variable::Kind;

namespace {

constexpr int attempts = 1000;

bool is_whole(const Form& form) { return form.element == Form::Element::whole; }

bool is_spread(Kind kind) { return Kind::uniform <= kind && kind <= Kind::gamma; }

std::string_view name_of(Kind kind) { return names_of<Kind>[static_cast<std::size_t>(kind)]; }

std::string shown_value(const Numbers& value) {
  return value.size() == 1 ? shown(value[0], 10) : shown(value, 10);
}

} // namespace

std::vector<std::string_view> kinds_for(const Form& form) {
  if (is_whole(form)) {
    return {"list", "choice", "poisson", "uniform"};
  }
  return {"list", "choice", "ramp", "uniform", "normal", "lognormal", "gamma"};
}

Key::Key(Form form, Variable variable, std::int64_t count)
    : form_(std::move(form)),
      range_(form_.rule.range.value_or(limits::Range{std::numeric_limits<double>::lowest(),
                                                     std::numeric_limits<double>::max()})),
      variable_(std::move(variable)), count_(count) {
  const Kind kind = variable_.kind;
  const std::vector<std::string_view> kinds = kinds_for(form_);
  const bool is_taken = kind == Kind::fixed || (kind == Kind::function && !is_whole(form_)) ||
                        std::ranges::find(kinds, name_of(kind)) != kinds.end();
  if (!is_taken) {
    refuse("shots.", form_.name, " has ", is_whole(form_) ? "whole" : "real",
           " numbers, so it cannot be a ", name_of(kind), ": give a list, a choice or a uniform");
  }
  if (kind == Kind::function) {
    return;
  }
  if (variable_.values.empty()) {
    refuse(key(), " is empty: give at least one value");
  }
  if (is_spread(kind)) {
    prepare_spread();
  } else if (kind == Kind::poisson) {
    const Numbers& mean = variable_.values[0];
    if (mean.size() != 1 || std::isnan(mean[0]) || mean[0] < range_.low || mean[0] > range_.high) {
      refuse(key(), " = ", shown_value(mean), ": ", range_remedy());
    }
    highest_ = std::min(std::ceil(mean[0] + 6 * std::sqrt(mean[0]) + 2), range_.high);
  } else {
    for (const Numbers& value : variable_.values) {
      require_value(value);
      require_count(key(), value.size(), variable_.values[0].size(), variable_.values[0].size());
      highest_ = std::max(highest_, value[0]);
    }
  }
  if (kind == Kind::choice) {
    prepare_choice();
  }
}

std::string Key::key() const {
  const bool is_table = variable_.kind < Kind::fixed;
  return worded("shots.", form_.name, is_table ? "." : "", is_table ? name_of(variable_.kind) : "");
}

std::string Key::range_remedy() const {
  return worded("give ", is_whole(form_) ? "whole numbers" : "values", " from ", shown(range_.low),
                " to ", shown(range_.high));
}

bool Key::holds(const Numbers& value) const {
  return std::ranges::all_of(value, [&](double each) {
    return range_.low <= each && each <= range_.high &&
           (!is_whole(form_) || each == std::floor(each));
  });
}

void Key::require_value(const Numbers& value) const {
  const int size = std::accumulate(form_.shape.begin(), form_.shape.end(), 1, std::multiplies{});
  if (std::ssize(value) != size && (value.size() != 1 || !form_.rule.one_for_all)) {
    refuse(key(), ": ", shown_value(value), " does not fit; each value has ",
           form_.rule.one_for_all ? "1 or " : "", size, " numbers");
  }
  if (!holds(value)) {
    refuse(key(), " has ", shown_value(value), ": ", range_remedy());
  }
}

void Key::prepare_choice() {
  const std::size_t count = variable_.values.size();
  const std::vector<double> weights = variable_.weights.value_or(std::vector(count, 1.0));
  require_count("shots." + form_.name + ".weights", weights.size(), count, count);
  std::partial_sum(weights.begin(), weights.end(), std::back_inserter(ends_));
  if (!std::isfinite(ends_.back()) || ends_.back() <= 0 || std::ranges::min(weights) < 0) {
    refuse("shots.", form_.name, ".weights = ", shown(weights),
           ": give numbers from 0 up, not all 0");
  }
}

void Key::prepare_spread() {
  require_count(key(), variable_.values.size(), 2, 2);
  const Numbers& first = variable_.values[0];
  Numbers& second = variable_.values[1];
  require_value(first);
  const std::string given = worded('[', shown_value(first), ", ", shown_value(second), ']');
  if (second.size() == 1) {
    second.resize(first.size(), second[0]);
  }
  if (second.size() != first.size()) {
    refuse(key(), " = ", given, ": give a second parameter like the first, or one number");
  }
  const Kind kind = variable_.kind;
  if (kind == Kind::uniform) {
    require_value(second);
  }
  for (std::size_t i = 0; i < first.size(); ++i) {
    const auto require = [&](bool is_met, std::string_view remedy) {
      if (!is_met || !std::isfinite(second[i])) {
        refuse(key(), " = ", given, ": give ", remedy);
      }
    };
    if (kind == Kind::uniform) {
      require(first[i] <= second[i], "the lowest value, then the highest");
    } else if (kind == Kind::gamma) {
      require(first[i] > 0 && second[i] > 0, "a mean and a sigma above 0");
    } else {
      require(second[i] >= 0, "a sigma from 0 up");
    }
  }
  highest_ = second[0];
}

bool Key::is_random() const {
  const Kind kind = variable_.kind;
  return kind != Kind::fixed && kind != Kind::list && kind != Kind::ramp;
}

bool Key::is_fixed() const {
  return !is_random() && variable_.kind != Kind::ramp && variable_.values.size() == 1;
}

Numbers Key::draw(Random& random, std::int64_t number) const {
  for (int attempt = 0; attempt < attempts; ++attempt) {
    if (Numbers value = draw_once(random, number); !is_random() || holds(value)) {
      return value;
    }
  }
  refuse("shots.", form_.name, ": nearly every draw is out of range; ", range_remedy());
}

Numbers Key::draw_once(Random& random, std::int64_t number) const {
  const std::vector<Numbers>& values = variable_.values;
  switch (variable_.kind) {
  case Kind::fixed:
  case Kind::list:
    return values[static_cast<std::size_t>(number) % values.size()];
  case Kind::ramp:
    return on_ramp(number);
  case Kind::choice:
    return values.begin()[std::ranges::upper_bound(ends_.begin(), ends_.end() - 1,
                                                   random.uniform() * ends_.back()) -
                          ends_.begin()];
  case Kind::poisson:
    return std::min(static_cast<double>(random.poisson(values[0][0])), highest_);
  case Kind::function: {
    Numbers value = variable_.function(random.split());
    require_value(value);
    return value;
  }
  default:
    break;
  }
  Numbers drawn = values[0];
  for (std::size_t i = 0; i < drawn.size(); ++i) {
    drawn[i] = from_spread(random, values[0][i], values[1][i]);
    for (std::size_t earlier = 0; earlier < i && form_.rule.varies == Varies::tied; ++earlier) {
      if (values[0][earlier] == values[0][i] && values[1][earlier] == values[1][i]) {
        drawn[i] = drawn[earlier];
      }
    }
  }
  return drawn;
}

Numbers Key::on_ramp(std::int64_t number) const {
  const std::vector<Numbers>& values = variable_.values;
  const std::size_t intervals = values.size() - 1;
  const double place = static_cast<double>(number) * static_cast<double>(intervals) /
                       static_cast<double>(std::max<std::int64_t>(count_ - 1, 1));
  const auto knot = static_cast<std::size_t>(place);
  const Numbers& next = values[std::min(knot + 1, intervals)];
  Numbers value = values[knot];
  for (std::size_t i = 0; i < value.size(); ++i) {
    value[i] += (place - std::floor(place)) * (next[i] - value[i]);
  }
  return value;
}

double Key::from_spread(Random& random, double first, double second) const {
  switch (variable_.kind) {
  case Kind::normal:
    return first + second * random.normal();
  case Kind::lognormal:
    return first * std::exp(second * random.normal());
  case Kind::gamma:
    return random.gamma(std::pow(first / second, 2)) * second * second / first;
  default:
    return first + (is_whole(form_)
                        ? static_cast<double>(random.below(std::llround(second - first) + 1))
                        : (second - first) * random.uniform());
  }
}

} // namespace exabragg::experiment
