// What a free atom of each element does to X-rays, from hydrogen to californium. The numbers are
// xraylib's to 0.5 %, and the total cross-sections of air's and the sensors' elements to 1e-5.
#pragma once

#include "simtbx/model/limits.hpp"

#include <span>

namespace exabragg::experiment {

inline constexpr limits::Range energies_with_data_eV{200, 800'000};
inline constexpr int heaviest_element = 98;
/// Form factors and scattering functions keep the values that they have at this sin θ / λ.
inline constexpr double most_stol_per_A = 8;

/// A cubic, by its values at its start and a third and two thirds on. It ends with the next piece's
/// first value, and a piece of no length ends it at an absorption edge.
struct Piece {
  double start, first, second = 0, third = 0;
};

/// The fluorescence lines that fill one shell from the next one out, such as Kα, or from all the
/// others, such as Kβ. Those under 1 keV are left out, since no detector's window passes them.
struct Line {
  double energy_eV;
  double share;                 ///< Of the shell's fluorescence.
  std::span<const Piece> shell; ///< The logarithm of that, against ln E, from the shell's edge.

  /// With the vacancies that cascade from deeper shells.
  [[nodiscard]] double cm2_per_g(double beam_eV) const;
};

struct FreeAtom {
  std::string_view symbol;
  double g_per_mol;
  /// ln(cm²/g) against ln E.
  std::span<const Piece> photoelectric, compton, elastic;
  /// Against ln(1 + 10 stol).
  std::span<const Piece> form_factors, scattering_functions;
  std::span<const Line> lines;

  /// f₀, in electrons.
  [[nodiscard]] double form_factor(double stol_per_A) const;
  /// The incoherent scattering function S, which rises from 0 to Z.
  [[nodiscard]] double scattering_function(double stol_per_A) const;
};

/// Beyond an end, a table keeps that end's value.
double value_at(std::span<const Piece> table, double x);

/// `z` is from 1 to `heaviest_element`.
const FreeAtom& element(int z);
/// 0 if there is no such symbol.
int atomic_number(std::string_view symbol);

} // namespace exabragg::experiment
