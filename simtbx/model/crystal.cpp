#include "simtbx/model/crystal.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/limits.hpp"

#include <algorithm>

namespace exabragg {

using namespace detail;

namespace {

bool orthonormal(const Mat3& m, double tolerance) {
  const Mat3 product = m * transpose(m);
  for (int row = 0; row < 3; ++row) {
    const Vec3 error = absolute(product[row] - identity[row]);
    if (std::isnan(norm2(error)) || std::max({error.x, error.y, error.z}) > tolerance) {
      return false;
    }
  }
  return true;
}

void validate_cell(const Crystal& crystal) {
  const auto require_edge = [](std::string_view key, Vec3 edge) {
    const auto [low, high] = limits::cell_edge_A;
    if (const double length = norm(edge); std::isnan(length) || length < low || length > high) {
      refuse(key, " = ", edge, ": give a cell vector from ", low, " to ", high, " Å long");
    }
  };
  require_edge("crystal.a_A", crystal.a_A);
  require_edge("crystal.b_A", crystal.b_A);
  require_edge("crystal.c_A", crystal.c_A);
  if (std::abs(determinant(unit_rows(crystal.cell()))) < 1e-4) {
    refuse("crystal.a_A = ", crystal.a_A, ", b_A = ", crystal.b_A, ", c_A = ", crystal.c_A,
           ": the cell is flat; give vectors that do not lie in one plane");
  }
}

void validate_axes(const Mat3& axes, std::string_view key = "crystal.domain_axes") {
  if (!orthonormal(unit_rows(axes), 0.01)) {
    refuse(key, " = ", axes.x, ", ", axes.y, ", ", axes.z,
           ": give three axes that are perpendicular, to within 0.01");
  }
}

void validate_extent(const Crystal& crystal) {
  if (crystal.cells.has_value() == crystal.domain_size.has_value()) {
    refuse("crystal.cells and crystal.domain_size_A: give one of the two");
  }
  if (crystal.cells) {
    require_within("crystal.cells", *crystal.cells, limits::cells);
  }
  if (crystal.domain_size) {
    if (crystal.shape == Shape::square) {
      refuse("crystal.domain_size_A: the square shape counts cells along a, b and c; "
             "give crystal.cells or another shape");
    }
    require_within("crystal.domain_size_A", crystal.domain_size->lengths_A, limits::domain_size_A);
    validate_axes(crystal.domain_size->axes);
  }
}

void validate_spread(const Mosaic& mosaic) {
  const Vec3 spread = mosaic.spread_deg;
  require_within("crystal.mosaic_spread_deg", spread, limits::continuous_mosaic_deg);
  validate_axes(mosaic.axes);
  if (mosaic.law == MosaicLaw::uniform_axis && (spread.x != spread.y || spread.y != spread.z)) {
    refuse("crystal.mosaic_spread_deg = ", spread, ": the continuous method integrates spreads ",
           "that differ only with mosaic_method = \"normal\": give that, or one spread");
  }
}

void validate_mosaic(const std::vector<Mat3>& rotations) {
  require_count("crystal.mosaic_rotations", rotations.size(), 1, limits::orientations);
  for (std::size_t i = 0; i < rotations.size(); ++i) {
    // An error e in an element of U shows as up to 2e in U Uᵀ.
    if (const Mat3& u = rotations[i]; !orthonormal(u, 2.001e-3) || determinant(u) < 0) {
      refuse("crystal.mosaic_rotations[", i, "] = ", u.x, ", ", u.y, ", ", u.z,
             ": give a rotation matrix, to within 0.001");
    }
  }
}

bool whole(Vec3 v) {
  return v == Vec3{std::round(v.x), std::round(v.y), std::round(v.z)} && norm(v) < 1e3;
}

/// The greatest eigenvalue of a symmetric matrix, from the cosine form of its cubic's roots.
double greatest_eigenvalue(const Mat3& m) {
  const double mean = (m.x.x + m.y.y + m.z.z) / 3;
  const Mat3 rest{m.x - mean * identity.x, m.y - mean * identity.y, m.z - mean * identity.z};
  const double radius = std::sqrt((norm2(rest.x) + norm2(rest.y) + norm2(rest.z)) / 6);
  const double cosine = radius > 0 ? determinant(rest) / (2 * std::pow(radius, 3)) : 1;
  return mean + 2 * radius * std::cos(std::acos(std::clamp(cosine, -1.0, 1.0)) / 3);
}

} // namespace

Mat3 Crystal::spot_metric() const {
  if (domain_size) {
    return diagonal(domain_size->lengths_A) * unit_rows(domain_size->axes) * inverse(cell());
  }
  return diagonal(cells.value_or(Vec3{}));
}

double Crystal::cell_count() const {
  const Vec3 extent = domain_size ? domain_size->lengths_A : cells.value_or(Vec3{});
  return extent.x * extent.y * extent.z / (domain_size ? cell_volume_A3() : 1);
}

std::array<double, 2> Crystal::domain_extremes_A() const {
  if (domain_size) {
    const auto [x, y, z] = domain_size->lengths_A;
    return {std::min({x, y, z}), std::max({x, y, z})};
  }
  const auto stretch = [](const Mat3& m) {
    return std::sqrt(greatest_eigenvalue(m * transpose(m)));
  };
  const Mat3 edges = spot_metric() * cell();
  return {1 / stretch(inverse(edges)), stretch(edges)};
}

void validate(const Diffuse& diffuse) {
  validate_axes(diffuse.axes, "diffuse.axes");
  require_within("diffuse.gamma_A", diffuse.gamma_A, 0, 1e6);
  require_within("diffuse.sigma_A", diffuse.sigma_A, 0, 1e3);
  require_within("diffuse.stencil", static_cast<double>(diffuse.stencil), 0, limits::stencil);
  require_within("diffuse.scale", diffuse.scale, limits::scale);
  require_count("diffuse.operators", diffuse.operators.size(), 1, limits::operators);
  for (std::size_t i = 0; i < diffuse.operators.size(); ++i) {
    const Mat3& s = diffuse.operators[i];
    if (!whole(s.x) || !whole(s.y) || !whole(s.z) || std::abs(determinant(s)) != 1) {
      refuse("diffuse.operators[", i, "] = ", s.x, ", ", s.y, ", ", s.z,
             ": give a lattice symmetry, an integer matrix with determinant 1 or -1");
    }
  }
}

void validate(const Crystal& crystal) {
  validate_cell(crystal);
  validate_extent(crystal);
  require_within("crystal.scale", crystal.scale, limits::scale);
  require_within("crystal.b_factor_A2", crystal.b_factor_A2, limits::b_factor_A2);
  validate_mosaic(crystal.mosaic_rotations);
  if (crystal.mosaic) {
    validate_spread(*crystal.mosaic);
  }
  require_within("crystal.illuminated_fwhm_um", crystal.illuminated_fwhm_um,
                 limits::illuminated_fwhm_um);
  if (crystal.diffuse) {
    validate(*crystal.diffuse);
  }
}

} // namespace exabragg
