#include "simtbx/model/experiment/cell.hpp"

#include "simtbx/model/experiment/forms.hpp"

namespace exabragg::experiment {

Mat3 standard_vectors(std::string_view key, const UnitCell& cell) {
  const auto [a, b, c, alpha, beta, gamma] = cell;
  const double cos_alpha = std::cos(alpha * degree);
  const double cos_beta = std::cos(beta * degree);
  const double cos_gamma = std::cos(gamma * degree);
  const double sin_gamma = std::sqrt(1 - cos_gamma * cos_gamma);
  const double y = (cos_alpha - cos_beta * cos_gamma) / sin_gamma;
  const double z = std::sqrt(1 - cos_beta * cos_beta - y * y);
  const auto [low, high] = limits::cell_edge_A;
  bool is_cell = sin_gamma * z > 1e-4;
  for (std::size_t i = 0; i < 3; ++i) {
    is_cell &= low <= cell[i] && cell[i] <= high && 0 < cell[i + 3] && cell[i + 3] < 180;
  }
  if (!is_cell) {
    detail::refuse(key, " = ", shown(cell, 10), ": give a, b, c from ", low, " to ", high,
                   " Å, then α, β, γ in degrees that enclose a volume");
  }
  return {{a, 0, 0}, b * Vec3{cos_gamma, sin_gamma, 0}, c * Vec3{cos_beta, y, z}};
}

UnitCell unit_cell_of(const Mat3& vectors) {
  const auto angle = [](Vec3 u, Vec3 v) {
    return std::acos(dot(u, v) / (norm(u) * norm(v))) / degree;
  };
  const auto [a, b, c] = vectors;
  return {norm(a), norm(b), norm(c), angle(b, c), angle(a, c), angle(a, b)};
}

Mat3 orientation_of(const Mat3& vectors) {
  const Vec3 x = unit(vectors.x);
  const Vec3 normal = unit(cross(x, vectors.y));
  const double hand = dot(normal, vectors.z) < 0 ? -1 : 1;
  return transpose(Mat3{x, cross(normal, x), hand * normal});
}

Mat3 about_xyz(Vec3 angles_deg) {
  return rotation(identity.z, angles_deg.z * degree) * rotation(identity.y, angles_deg.y * degree) *
         rotation(identity.x, angles_deg.x * degree);
}

// Newton's iteration for the polar decomposition squares the error at each step.
Mat3 nearest_rotation(std::string_view key, const Mat3& matrix) {
  Mat3 nearest = matrix;
  for (int step = 0; step < 3; ++step) {
    const Mat3 dual = transpose(inverse(nearest));
    nearest = {0.5 * (nearest.x + dual.x), 0.5 * (nearest.y + dual.y), 0.5 * (nearest.z + dual.z)};
  }
  const auto is_near = [](double one, double other) { return std::abs(one - other) <= 1e-3; };
  if (determinant(matrix) <= 0 ||
      !std::ranges::equal(numbers_of(nearest), numbers_of(matrix), is_near)) {
    detail::refuse(key, " = ", shown(matrix), ": give a rotation matrix, to within 0.001");
  }
  return nearest;
}

} // namespace exabragg::experiment
