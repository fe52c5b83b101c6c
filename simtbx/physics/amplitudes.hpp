// |F|² of a reflection for one source: from a table, or from F₀ + Σ (f' + i f") G.
#pragma once

#include "simtbx/model/structure_factors.hpp"
#include "simtbx/physics/functions.hpp"

namespace exabragg::physics {

template <class Real> struct Complex {
  Real real, imaginary;
};

/// StructureFactors as a kernel sees them.
struct Amplitudes {
  MillerBox box;
  std::span<const std::int32_t> rows;
  std::span<const double> tables;        ///< [row, table]
  std::span<const Complex<float>> parts; ///< [row, 1 + group]
  int table_count, group_count;
  std::span<const double> factors{}; ///< On each row's |F|², if there are any.

  /// -1 for a reflection that has no amplitude.
  [[nodiscard]] EXABRAGG_INLINE int row(Miller index) const {
    return box.holds(index) ? rows[box.position(index)] : -1;
  }

  [[nodiscard]] EXABRAGG_INLINE double factor(int row) const {
    return factors.empty() ? 1 : factors[row];
  }

  /// F₀ for part 0, and then each group's G.
  [[nodiscard]] EXABRAGG_INLINE Complex<double> part(int row, int number) const {
    const Complex<float> value = parts[std::int64_t{row} * (1 + group_count) + number];
    return {value.real, value.imaginary};
  }

  /// F from its parts. `dispersion` points to each group's f' + i f" at the source's energy.
  [[nodiscard]] EXABRAGG_INLINE Complex<double> sum(int row,
                                                    const Complex<double>* dispersion) const {
    Complex<double> total = part(row, 0);
    for (int group = 0; group < group_count; ++group) {
      const Complex<double> f = dispersion[group];
      const Complex<double> g = part(row, 1 + group);
      total = {std::fma(f.real, g.real, std::fma(-f.imaginary, g.imaginary, total.real)),
               std::fma(f.real, g.imaginary, std::fma(f.imaginary, g.real, total.imaginary))};
    }
    return total;
  }

  [[nodiscard]] EXABRAGG_INLINE double intensity(int row, int table,
                                                 const Complex<double>* dispersion) const {
    if (table_count > 0) {
      return factor(row) *
             square(tables[std::int64_t{row} * table_count + (table_count > 1 ? table : 0)]);
    }
    const Complex<double> total = sum(row, dispersion);
    return factor(row) * std::fma(total.real, total.real, total.imaginary * total.imaginary);
  }
};

} // namespace exabragg::physics
