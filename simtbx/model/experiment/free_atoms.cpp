#include "simtbx/model/experiment/free_atoms.hpp"

#include "simtbx/model/experiment/elements.hpp"

#include <array>
#include <cmath>

namespace exabragg::experiment {
namespace {

constexpr std::size_t knot_count = 97;
using Table = std::array<std::array<double, knot_count>, heaviest_element>;

template <class Value> Table table_of(const Value& value) {
  Table table{};
  for (int z = 1; z <= heaviest_element; ++z) {
    for (std::size_t knot = 0; knot < knot_count; ++knot) {
      table[z - 1][knot] = value(element(z), atomic_knots()[knot]);
    }
  }
  return table;
}

std::vector<double> sum_of(const Table& table, const Atoms& atoms) {
  std::vector<double> sums(knot_count);
  for (const auto& [z, count] : atoms) {
    for (std::size_t knot = 0; knot < knot_count; ++knot) {
      sums[knot] += count * table[z - 1][knot];
    }
  }
  return sums;
}

} // namespace

const std::vector<double>& atomic_knots() {
  static const auto* const knots = [] {
    auto* made = new std::vector<double>;
    const double step = std::log1p(10 * most_stol_per_A) / (knot_count - 1);
    for (std::size_t knot = 0; knot < knot_count; ++knot) {
      made->push_back(std::expm1(static_cast<double>(knot) * step) / 10);
    }
    return made;
  }();
  return *knots;
}

std::vector<double> squared_form_factors(const Atoms& atoms) {
  static const Table table = table_of(
      [](const FreeAtom& atom, double stol) { return std::pow(atom.form_factor(stol), 2); });
  return sum_of(table, atoms);
}

std::vector<double> scattering_functions(const Atoms& atoms) {
  static const Table table =
      table_of([](const FreeAtom& atom, double stol) { return atom.scattering_function(stol); });
  return sum_of(table, atoms);
}

} // namespace exabragg::experiment
