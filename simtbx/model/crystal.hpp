// One lattice: its cell in the laboratory frame at scan angle 0, its spots and its halos.
#pragma once

#include "simtbx/model/linear.hpp"

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace exabragg {

enum class Shape : std::uint8_t { square, round, gauss, tophat };

/// A Gaussian spot has L = N exp(-ρ² / gauss_width2), as in nanoBragg.
inline constexpr double gauss_width2 = 0.63;
/// A tophat spot ends where ρ² reaches this, as in nanoBragg.
inline constexpr double tophat_rim = 0.3969;

/// A mosaic domain's extent as lengths, which do not depend on the setting of the cell.
struct DomainSize {
  Vec3 lengths_A{};
  Mat3 axes = identity; ///< One row a length; in the laboratory frame, turning with the crystal.
};

/// How the rotations of mosaic domains are distributed.
enum class MosaicLaw : std::uint8_t {
  normal,      ///< The rotation vector is normal, with one deviation about each axis.
  uniform_axis ///< The axis is uniform and the angle is normal, as in simtbx. It has one spread.
};

/// A distribution of rotations, which the continuous method integrates over.
struct Mosaic {
  Vec3 spread_deg{};
  Mat3 axes = identity; ///< One row a spread; in the laboratory frame, turning with the crystal.
  MosaicLaw law = MosaicLaw::normal;
};

/// Halos from motion of amplitude sigma, correlated over gamma; both along the `axes`.
struct Diffuse {
  Vec3 gamma_A{};
  Vec3 sigma_A{};
  std::int64_t stencil = 1;
  double scale = 1;
  std::vector<Mat3> operators{identity}; ///< Integer matrices that act on the column (h, k, l).
  Mat3 axes = identity; ///< One row an axis; in the laboratory frame, turning with the crystal.
};

class Sample;

struct Crystal {
  Vec3 a_A{}, b_A{}, c_A{};
  std::optional<Vec3> cells{}; ///< Along a, b and c. Give this or domain_size.
  std::optional<DomainSize> domain_size{};
  Shape shape = Shape::gauss;
  double scale = 1;
  double b_factor_A2 = 0; ///< Multiplies each amplitude by exp(-B / 4d²).
  std::vector<Mat3> mosaic_rotations{identity};
  std::optional<Diffuse> diffuse{};
  /// For the continuous method. It spreads each of the mosaic_rotations.
  std::optional<Mosaic> mosaic{};
  /// For the continuous method: photons scatter from a Gaussian about the origin, which has these
  /// full widths at half maximum along laboratory x, y and z.
  Vec3 illuminated_fwhm_um{};
  /// Its body in the beam, if it has a size. The scale then has the sample's mean lit volume and
  /// transmission, and the continuous method gives each spot its own.
  std::shared_ptr<const Sample> sample{};

  /// Rows a, b, c: takes a scattering vector to fractional Miller indices.
  [[nodiscard]] Mat3 cell() const { return {a_A, b_A, c_A}; }
  [[nodiscard]] double cell_volume_A3() const { return std::abs(determinant(cell())); }
  /// T in ρ = |T δ|, where δ is the offset from a reflection in Miller indices.
  [[nodiscard]] Mat3 spot_metric() const;
  /// N, the number of cells in a domain.
  [[nodiscard]] double cell_count() const;
  /// A domain's shortest and longest sizes, which set a spot's greatest and least widths.
  [[nodiscard]] std::array<double, 2> domain_extremes_A() const;
};

/// Throws InputError.
void validate(const Diffuse& diffuse);
void validate(const Crystal& crystal);

} // namespace exabragg
