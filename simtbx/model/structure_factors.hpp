// Amplitudes by Miller index, in electrons. A reflection that is not listed has none; no symmetry
// or Friedel mates are added here.
#pragma once

#include "simtbx/model/beam.hpp"
#include "simtbx/model/linear.hpp"

#include <complex>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace exabragg {

/// f' + i f" of one group of sites, linear between the listed energies.
struct Dispersion {
  std::string name{};
  std::vector<double> energies_eV{}; ///< Strictly rising.
  std::vector<std::complex<double>> values{};

  [[nodiscard]] bool covers(double energy_eV) const;
  /// The energy must be within the table. `interval` is a guess at the place of the last energy
  /// that is not above it, and is set to that place.
  [[nodiscard]] std::complex<double> at(double energy_eV, std::size_t& interval) const;
};

/// Throws InputError.
void validate(const Dispersion& dispersion);

/// The smallest box of Miller indices that holds a list, with both ends included.
struct MillerBox {
  Miller low, high;

  [[nodiscard]] EXABRAGG_INLINE bool holds(Miller h) const {
    return h.x >= low.x && h.x <= high.x && h.y >= low.y && h.y <= high.y && h.z >= low.z &&
           h.z <= high.z;
  }
  [[nodiscard]] EXABRAGG_INLINE int position(Miller h) const {
    return ((h.x - low.x) * (high.y - low.y + 1) + h.y - low.y) * (high.z - low.z + 1) + h.z -
           low.z;
  }
};

/// Either tables of |F|, or F(H, E) = F₀(H) + Σ (f'(E) + i f"(E)) G(H) over groups of sites.
/// Both constructors throw InputError.
class StructureFactors {
public:
  /// `amplitudes` is [reflection, table]: one table for every source, or one for each.
  StructureFactors(std::span<const Miller> indices, std::span<const double> amplitudes,
                   std::size_t tables = 1);
  /// `parts` is [reflection, 1 + group]: F₀, then each group's G.
  StructureFactors(std::span<const Miller> indices, std::span<const std::complex<float>> parts,
                   std::vector<Dispersion> groups);

  /// Refuses a beam with another number of sources than tables, or energies that have no f', f".
  void require_covers(const Beam& beam) const;

  [[nodiscard]] const MillerBox& box() const { return box_; }
  /// The largest |F|, or the largest part.
  [[nodiscard]] double largest() const { return largest_; }
  /// Amplitudes that differ have different digests.
  [[nodiscard]] std::uint64_t digest() const { return digest_; }
  /// For each position in the box, the reflection's row, or -1 if it has no amplitude.
  [[nodiscard]] const std::vector<std::int32_t>& rows() const { return rows_; }
  /// 0 where the amplitudes are given in parts.
  [[nodiscard]] std::size_t tables() const { return tables_; }
  [[nodiscard]] const std::vector<double>& amplitudes() const { return amplitudes_; }
  /// Real and imaginary parts in turn.
  [[nodiscard]] const std::vector<float>& parts() const { return parts_; }
  [[nodiscard]] const std::vector<Dispersion>& groups() const { return groups_; }
  [[nodiscard]] std::size_t size_bytes() const {
    return std::span(rows_).size_bytes() + std::span(amplitudes_).size_bytes() +
           std::span(parts_).size_bytes();
  }

private:
  template <class Value>
  void index(std::span<const Miller> indices, std::span<const Value> values, std::size_t columns);

  MillerBox box_{};
  double largest_ = 0;
  std::uint64_t digest_ = 0;
  std::vector<std::int32_t> rows_;
  std::size_t tables_ = 0;
  std::vector<double> amplitudes_;
  std::vector<float> parts_;
  std::vector<Dispersion> groups_;
};

} // namespace exabragg
