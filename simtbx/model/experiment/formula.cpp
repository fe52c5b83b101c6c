#include "simtbx/model/experiment/formula.hpp"

#include "simtbx/model/experiment/elements.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

namespace exabragg::experiment {

std::optional<double> take_number(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const char* last = std::to_address(digits.end());
  double number = 0;
  const auto [end, error] = std::from_chars(std::to_address(digits.begin()), last, number);
  if (error != std::errc{} || end != last || number > 1e18) {
    return std::nullopt;
  }
  text.remove_prefix(digits.size());
  return number;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

bool is_hydrate(std::string_view formula) {
  return formula.ends_with("H2O") &&
         formula.substr(0, formula.find_last_not_of("0123456789", formula.size() - 4) + 1)
             .ends_with('.');
}

std::optional<Atoms> atoms_in(std::string_view formula) {
  if (is_hydrate(trimmed(formula))) {
    return std::nullopt;
  }
  constexpr std::size_t deepest = 10;
  std::vector<Atoms> open(1); // The whole, and each bracket that is not yet closed.
  while (!(formula = trimmed(formula)).empty()) {
    if (formula.front() == '(' && open.size() <= deepest) {
      open.emplace_back();
      formula.remove_prefix(1);
      continue;
    }
    Atoms group;
    if (formula.front() == ')' && open.size() > 1) {
      group = std::move(open.back());
      open.pop_back();
      formula.remove_prefix(1);
    } else {
      const bool is_long = formula.size() > 1 && 'a' <= formula[1] && formula[1] <= 'z';
      const std::string_view symbol = formula.substr(0, is_long ? 2 : 1);
      if (atomic_number(symbol) == 0) {
        return std::nullopt;
      }
      group = {{atomic_number(symbol), 1}};
      formula.remove_prefix(symbol.size());
    }
    add_to(open.back(), group, take_number(formula).value_or(1));
  }
  return open.size() == 1 && mass_of(open.front()) > 1e-100 ? std::optional(open.front())
                                                            : std::nullopt;
}

std::string formula_of(const Atoms& atoms, double times) {
  std::string formula;
  for (const auto& [z, count] : atoms) {
    std::array<char, 400> digits{};
    std::string_view number(digits.data(),
                            std::to_chars(digits.data(), digits.data() + digits.size(),
                                          count * times, std::chars_format::fixed, 9)
                                .ptr);
    number = number.substr(0, number.find_last_not_of('0') + 1);
    number.remove_suffix(number.ends_with('.') ? 1 : 0);
    if (number != "0") {
      formula.append(element(z).symbol).append(number == "1" ? "" : number);
    }
  }
  return formula;
}

double count_of(const Atoms& atoms) {
  double sum = 0;
  for (const auto& each : atoms) {
    sum += each.second;
  }
  return sum;
}

double mass_of(const Atoms& atoms) {
  double mass = 0;
  for (const auto& [z, count] : atoms) {
    mass += count * element(z).g_per_mol;
  }
  return mass;
}

void add_to(Atoms& sum, const Atoms& atoms, double times) {
  for (const auto& [z, count] : atoms) {
    if (count * times > 0) {
      sum[z] += count * times;
    }
  }
}

} // namespace exabragg::experiment
