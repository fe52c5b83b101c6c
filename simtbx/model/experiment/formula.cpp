#include "simtbx/model/experiment/formula.hpp"

#include "simtbx/model/experiment/elements.hpp"

#include <algorithm>
#include <charconv>
#include <vector>

namespace exabragg::experiment {

std::optional<double> take_number(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const char* last = std::to_address(digits.end());
  double number = 0;
  const auto [end, error] = std::from_chars(std::to_address(digits.begin()), last, number);
  if (error != std::errc{} || end != last || number > 1e15) {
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

std::optional<Atoms> atoms_in(std::string_view formula) {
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

double mass_of(const Atoms& atoms) {
  double mass = 0;
  for (const auto [z, count] : atoms) {
    mass += count * element(z).g_per_mol;
  }
  return mass;
}

void add_to(Atoms& sum, const Atoms& atoms, double times) {
  for (const auto [z, count] : atoms) {
    if (count * times > 0) {
      sum[z] += count * times;
    }
  }
}

} // namespace exabragg::experiment
