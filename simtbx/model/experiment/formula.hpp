// Chemical formulas, such as "C22H10N2O5", "Ca(NO3)2" or "C4.9 H7.8 N1.4 O1.5".
#pragma once

#include <map>
#include <optional>
#include <string_view>

namespace exabragg::experiment {

/// Numbers of atoms, by atomic number.
using Atoms = std::map<int, double>;

/// None if it is not a formula, or has no atoms.
std::optional<Atoms> atoms_in(std::string_view formula);
/// Their mass in daltons.
double mass_of(const Atoms& atoms);
void add_to(Atoms& sum, const Atoms& atoms, double times);

/// Takes a number such as 12 or 0.5 from the start of `text`, if there is one.
std::optional<double> take_number(std::string_view& text);
std::string_view trimmed(std::string_view text);

} // namespace exabragg::experiment
