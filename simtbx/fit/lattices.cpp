#include "simtbx/fit/lattices.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/method.hpp"
#include "simtbx/model/mosaic.hpp"

#include <numbers>

namespace exabragg::fit {
namespace {

/// factor a + b
Mat3 multiply_add(double factor, const Mat3& a, const Mat3& b) {
  return {multiply_add(factor, a.x, b.x), multiply_add(factor, a.y, b.y),
          multiply_add(factor, a.z, b.z)};
}

Vec3 grown(Vec3 extent, Vec3 logs) {
  return {extent.x * std::exp(logs.x), extent.y * std::exp(logs.y), extent.z * std::exp(logs.z)};
}

/// The gradient by the cell, the domain's size and the mosaic spread, where the B factor is 0.
struct ShapeGradient {
  Mat3 cell;
  Vec3 log_domain_size;
  double log_mosaic_spread;
};

// With the metric M and the cell C, r = M (C q - H), and d log T = -2c r · dr. T also holds N².
ShapeGradient discrete_gradient(const Crystal& crystal, const LatticeSums& sums) {
  constexpr double falling = -2 * physics::gauss_halvings * std::numbers::ln2;
  const Mat3 metric = crystal.spot_metric();
  const Mat3 reciprocal = inverse(crystal.cell());
  // A domain that is given in Å keeps M C, and its N falls as the cell grows.
  const bool counted = crystal.cells.has_value();
  const Mat3 moved =
      multiply_add(counted ? 1 : 0, sums.offsets.full(), sums.offset_by_index * transpose(metric));
  const Mat3 by_cell = multiply_add(
      falling, transpose(metric) * moved * transpose(reciprocal * inverse(metric)), Mat3{});
  return {multiply_add(counted ? 0 : -2 * sums.total, transpose(reciprocal), by_cell),
          falling * sums.offsets.diagonal + 2 * sums.total * Vec3{1, 1, 1},
          falling * sums.offset_by_spreading};
}

// T holds N² times the blur's volume, which is proportional to N / V.
ShapeGradient continuous_gradient(const Crystal& crystal, const scene::Blur& blur, double total,
                                  const BlurSums& sums) {
  const Mat3 reciprocal = transpose(inverse(crystal.cell())); // Its rows are a*, b* and c*.
  const auto by_row = [&](std::size_t row) {
    return Vec3{sums.by_domain[3 * row], sums.by_domain[3 * row + 1], sums.by_domain[3 * row + 2]};
  };
  const Mat3 by_domain{by_row(0), by_row(1), by_row(2)};
  const auto& [by_x, by_y, by_z] = sums.by_reciprocal_cell;
  Mat3 by_reciprocal = transpose(Mat3{by_x, by_y, by_z});
  // The rows of a domain that is counted in cells are multiples of a*, b* and c*.
  const bool counted = crystal.cells.has_value();
  if (counted) {
    const Mat3 multiples = blur.domain * transpose(crystal.cell());
    by_reciprocal = multiply_add(1, multiples * by_domain, by_reciprocal);
  }
  const Mat3 by_cell = multiply_add(-1, reciprocal * transpose(by_reciprocal) * reciprocal, Mat3{});
  return {multiply_add(counted ? -total : -2 * total, reciprocal, by_cell),
          {total - dot(by_domain.x, blur.domain.x), total - dot(by_domain.y, blur.domain.y),
           total - dot(by_domain.z, blur.domain.z)},
          sums.by_spreading};
}

} // namespace

void update_lattice(Crystal& now, const Crystal& start, const ShotParameters& parameters) {
  now.a_A = parameters.cell.x;
  now.b_A = parameters.cell.y;
  now.c_A = parameters.cell.z;
  if (start.cells) {
    now.cells = grown(*start.cells, parameters.log_domain_size);
  } else if (start.domain_size) {
    now.domain_size = {grown(start.domain_size->lengths_A, parameters.log_domain_size),
                       start.domain_size->axes};
  }
  now.scale = start.scale * std::exp(parameters.log_scale);
  now.b_factor_A2 = parameters.b_factor_A2;
  detail::require_within("log_mosaic_spread", parameters.log_mosaic_spread, -1e3, 20);
  if (start.mosaic) {
    now.mosaic = {std::exp(parameters.log_mosaic_spread) * start.mosaic->spread_deg,
                  start.mosaic->axes, start.mosaic->law};
  }
  now.mosaic_rotations.assign(1, identity); // The domains are rotations, and need no check.
  validate(now);
  now.mosaic_rotations.clear();
  const double growth = std::expm1(parameters.log_mosaic_spread);
  for (const Mat3& domain : start.mosaic_rotations) {
    now.mosaic_rotations.push_back(widened(domain, growth));
  }
}

FittedLattices::FittedLattices(const Detector& detector, std::span<const Shot> shots,
                               const scene::Plan& plan) {
  lattices_.reserve(std::span(plan.lattices).size_bytes());
  orientations_.reserve(std::span(plan.orientations).size_bytes());
  coarse_.reserve(std::span(plan.coarse).size_bytes());
  clusters_.reserve(plan.orientations.size() * sizeof(scene::Cluster));
  blurs_.reserve(std::span(plan.blurs).size_bytes());
  halo_operators_.reserve(std::span(plan.halo_operators).size_bytes());
  for (const Shot& shot : shots) {
    const double deflection =
        detector.greatest_deflection(unit(shot.beam.direction(0)), shot.detector_shift_mm);
    entries_.push_back({shot.lattices[0], shot.lattices[0], shot.scan,
                        detail::method_of(shot, detector.sensor()),
                        deflection / std::ranges::min(shot.beam.wavelengths_A)});
  }
}

void FittedLattices::replace(scene::Scene& scene, std::size_t first,
                             std::span<const ShotParameters> parameters) {
  using scene::CoarseOrientations;
  if (first == 0) {
    plan_.for_each([](auto& list) { list.clear(); });
  }
  const std::size_t orientations = plan_.orientations.size();
  const std::size_t clusters = plan_.clusters.size();
  const std::size_t blurs = plan_.blurs.size();
  const std::size_t operators = plan_.halo_operators.size();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    Entry& entry = entries_[first + i];
    update_lattice(entry.now, entry.start, parameters[i]);
    scene::plan_lattice(plan_, entry.now, entry.scan, entry.method, entry.q_max);
  }
  scene::plan_coarse_orientations(plan_, orientations);
  scene.lattices = lattices_.send<scene::Lattice>(plan_.lattices, first);
  scene.orientations = orientations_.send<Mat3>(plan_.orientations, orientations);
  scene.coarse =
      coarse_.send<CoarseOrientations>(plan_.coarse, orientations / CoarseOrientations::count);
  scene.clusters = clusters_.send<scene::Cluster>(plan_.clusters, clusters);
  scene.blurs = blurs_.send<scene::Blur>(plan_.blurs, blurs);
  scene.halo_operators =
      halo_operators_.send<physics::HaloOperator>(plan_.halo_operators, operators);
}

void FittedLattices::require_gradients() const {
  for (std::size_t shot = 0; shot < size(); ++shot) {
    if (entries_[shot].start.shape != Shape::gauss) {
      detail::refuse("observations[", shot,
                     "]: this crystal.shape has no gradient: give \"gauss\"");
    }
    if (entries_[shot].start.diffuse) {
      detail::refuse("observations[", shot, "]: crystal.diffuse has no gradient: remove it");
    }
  }
}

// T holds the factor exp(-B |C⁻¹ H|² / 2).
ShotParameters FittedLattices::gradient(std::size_t shot, const LatticeSums& sums,
                                        std::span<const BlurSums> by_blur) const {
  const Crystal& crystal = entries_[shot].now;
  const int blur = plan_.lattices[shot].blur;
  const ShapeGradient shape =
      blur < 0 ? discrete_gradient(crystal, sums)
               : continuous_gradient(crystal, plan_.blurs[blur], sums.total, by_blur[blur]);
  const Mat3 reciprocal = inverse(crystal.cell());
  const Mat3 scattering = reciprocal * sums.indices.full() * transpose(reciprocal);
  return {multiply_add(crystal.b_factor_A2, transpose(reciprocal) * scattering, shape.cell),
          shape.log_domain_size, shape.log_mosaic_spread, sums.total,
          -0.5 * (scattering.x.x + scattering.y.y + scattering.z.z)};
}

} // namespace exabragg::fit
