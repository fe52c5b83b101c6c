#include "simtbx/model/experiment/elements.hpp"

#include "simtbx/model/experiment/element_tables.hpp"

#include <algorithm>
#include <cmath>

namespace exabragg::experiment {

static_assert(std::size(element_tables::all) == heaviest_element);

double value_at(std::span<const Piece> table, double x) {
  x = std::max(x, table.front().start);
  const auto next = std::ranges::upper_bound(table, x, {}, &Piece::start);
  if (next == table.end()) {
    return table.back().first;
  }
  // Lagrange's cubic through the four values.
  const auto [start, first, second, third] = *(next - 1);
  const double t = 3 * (x - start) / (next->start - start);
  return (t - 1) * (t - 2) * (t * next->first - (t - 3) * first) / 6 +
         t * (t - 3) * ((t - 2) * second - (t - 1) * third) / 2;
}

double Line::cm2_per_g(double beam_eV) const {
  const double x = std::log(beam_eV);
  if (x < shell.front().start) {
    return 0;
  }
  // Past the table's 200 keV, photoabsorption falls about as 1/E³.
  return share * std::exp(value_at(shell, x) - 3 * std::max(x - shell.back().start, 0.0));
}

double FreeAtom::form_factor(double stol_per_A) const {
  return std::max(value_at(form_factors, std::log1p(10 * stol_per_A)), 0.0);
}

double FreeAtom::scattering_function(double stol_per_A) const {
  return std::max(value_at(scattering_functions, std::log1p(10 * stol_per_A)), 0.0);
}

const FreeAtom& element(int z) { return element_tables::all[z - 1]; }

int atomic_number(std::string_view symbol) {
  const FreeAtom* found = std::ranges::find(element_tables::all, symbol, &FreeAtom::symbol);
  return found == std::end(element_tables::all)
             ? 0
             : static_cast<int>(found - std::begin(element_tables::all)) + 1;
}

} // namespace exabragg::experiment
