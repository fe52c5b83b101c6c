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

  /// -1 for a reflection that has no amplitude.
  [[nodiscard]] EXABRAGG_INLINE int row(Miller index) const {
    return box.holds(index) ? rows[box.position(index)] : -1;
  }

  /// `dispersion` points to each group's f' + i f" at the source's energy.
  [[nodiscard]] EXABRAGG_INLINE double intensity(int row, int table,
                                                 const Complex<double>* dispersion) const {
    if (table_count > 0) {
      return square(tables[std::int64_t{row} * table_count + (table_count > 1 ? table : 0)]);
    }
    const Complex<float>* part = &parts[std::int64_t{row} * (1 + group_count)];
    double real = part[0].real;
    double imaginary = part[0].imaginary;
    for (int group = 0; group < group_count; ++group) {
      const Complex<double> f = dispersion[group];
      const Complex<double> g{part[1 + group].real, part[1 + group].imaginary};
      real = std::fma(f.real, g.real, std::fma(-f.imaginary, g.imaginary, real));
      imaginary = std::fma(f.real, g.imaginary, std::fma(f.imaginary, g.real, imaginary));
    }
    return std::fma(real, real, imaginary * imaginary);
  }
};

} // namespace exabragg::physics
