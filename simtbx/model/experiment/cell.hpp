// Unit cells and orientations. A cell's vectors are the rows of a matrix, and a rotation acts on
// columns.
#pragma once

#include "simtbx/model/linear.hpp"

#include <array>
#include <string_view>

namespace exabragg::experiment {

inline constexpr double degree = pi / 180;

/// a, b, c in Å and α, β, γ in degrees.
using UnitCell = std::array<double, 6>;

/// In the PDB's setting, which has a along x and b in the xy plane. `key` names it in a refusal.
Mat3 standard_vectors(std::string_view key, const UnitCell& cell);
UnitCell unit_cell_of(const Mat3& vectors);
/// The matrix that turns the standard setting into these vectors.
Mat3 orientation_of(const Mat3& vectors);
/// Each row, turned.
inline Mat3 turned_rows(const Mat3& rows, const Mat3& turn) { return rows * transpose(turn); }

/// The rotation that turns about laboratory x, then y, then z.
Mat3 about_xyz(Vec3 angles_deg);
/// The rotation nearest to a matrix whose elements may have been rounded. Throws InputError.
Mat3 nearest_rotation(std::string_view key, const Mat3& matrix);

} // namespace exabragg::experiment
