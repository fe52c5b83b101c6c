// Chemical formulas, such as "C22H10N2O5", "Ca(NO3)2" or "C4.9 H7.8 N1.4 O1.5".
#pragma once

#include <map>
#include <optional>
#include <string>

namespace exabragg::experiment {

/// Numbers of atoms, by atomic number.
using Atoms = std::map<int, double>;

/// Whether it ends as "CuSO4.5H2O" does, which could also have 4.5 atoms of oxygen.
bool is_hydrate(std::string_view formula);
/// None if it is not a formula, has no atoms, or is written as a hydrate.
std::optional<Atoms> atoms_in(std::string_view formula);
/// The formula of so many `times` the atoms, to nine decimals. It is empty if that leaves none.
std::string formula_of(const Atoms& atoms, double times);
double count_of(const Atoms& atoms);
/// Their mass in daltons.
double mass_of(const Atoms& atoms);
void add_to(Atoms& sum, const Atoms& atoms, double times);

/// Takes a number such as 12 or 0.5 from the start of `text`, if there is one.
std::optional<double> take_number(std::string_view& text);
std::string_view trimmed(std::string_view text);

} // namespace exabragg::experiment
