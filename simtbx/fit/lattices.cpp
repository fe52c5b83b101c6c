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

// With the metric M and the cell C, r = M (C q - H), and d log T = -2c r · dr. T also holds N², and
// the factor exp(-B |C⁻¹ H|² / 2).
LatticeVariables discrete_gradient(const Crystal& crystal, const LatticeSums& sums) {
  constexpr double falling = -2 * physics::gauss_halvings * std::numbers::ln2;
  const Mat3 metric = crystal.spot_metric();
  const Mat3 reciprocal = inverse(crystal.cell());
  // A domain that is given in Å keeps M C, and its N falls as the cell grows.
  const bool counted = crystal.cells.has_value();
  const Mat3 moved =
      multiply_add(counted ? 1 : 0, sums.offsets.full(), sums.offset_by_index * transpose(metric));
  const Mat3 by_cell = multiply_add(
      falling, transpose(metric) * moved * transpose(reciprocal * inverse(metric)), Mat3{});
  const Mat3 scattering = reciprocal * sums.indices.full() * transpose(reciprocal);
  return {multiply_add(crystal.b_factor_A2, transpose(reciprocal) * scattering,
                       multiply_add(counted ? 0 : -2 * sums.total, transpose(reciprocal), by_cell)),
          falling * sums.offsets.diagonal + 2 * sums.total * Vec3{1, 1, 1},
          falling * sums.offset_by_spreading / 3 * Vec3{1, 1, 1}, sums.total,
          -0.5 * (scattering.x.x + scattering.y.y + scattering.z.z)};
}

} // namespace

FittedLattices::FittedLattices(const Detector& detector, std::span<const Shot> shots,
                               const scene::Plan& plan) {
  lattices_.reserve(std::span(plan.lattices).size_bytes());
  orientations_.reserve(std::span(plan.orientations).size_bytes());
  coarse_.reserve(std::span(plan.coarse).size_bytes());
  clusters_.reserve(plan.orientations.size() * sizeof(scene::Cluster));
  blurs_.reserve(std::span(plan.blurs).size_bytes());
  halo_operators_.reserve(std::span(plan.halo_operators).size_bytes());
  std::vector<std::uint8_t> counted;
  for (const Shot& shot : shots) {
    counted.push_back(shot.lattices[0].cells ? 1 : 0);
    const double deflection =
        detector.greatest_deflection(unit(shot.beam.direction(0)), shot.detector_shift_mm);
    entries_.push_back({shot.lattices[0], shot.lattices[0], shot.scan,
                        detail::method_of(shot, detector.sensor()),
                        deflection / std::ranges::min(shot.beam.wavelengths_A)});
    if (const int blur = plan.lattices[entries_.size() - 1].blur; blur >= 0) {
      entries_.back().specimen = plan.blurs[blur].specimen;
      entries_.back().sample_reach_mm = plan.blurs[blur].sample_reach_mm;
    }
  }
  counted_ = device::Memory::upload<std::uint8_t>("lattices", counted);
}

void FittedLattices::replace(scene::Scene& scene, std::size_t first,
                             std::span<const LatticeVariables> parameters) {
  using scene::CoarseOrientations;
  if (first == 0) {
    plan_.for_each([](auto& list) { list.clear(); });
  }
  const std::size_t orientations = plan_.orientations.size();
  const std::size_t clusters = plan_.clusters.size();
  const std::size_t blurs = plan_.blurs.size();
  const std::size_t operators = plan_.halo_operators.size();
  std::vector<Mat3> one_domain{identity};
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    Entry& entry = entries_[first + i];
    vary(entry.now, entry.start, parameters[i]);
    entry.now.mosaic_rotations.swap(one_domain); // They are rotations, and need no check.
    validate(entry.now);
    entry.now.mosaic_rotations.swap(one_domain);
    scene::plan_lattice(plan_, entry.now, entry.scan, entry.method, entry.q_max);
    if (entry.specimen >= 0) {
      plan_.blurs.back().specimen = entry.specimen;
      plan_.blurs.back().sample_reach_mm = entry.sample_reach_mm;
    }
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

LatticeVariables FittedLattices::gradient(std::size_t shot, const LatticeSums& sums,
                                          std::span<const LatticeVariables> by_blur) const {
  const int blur = plan_.lattices[shot].blur;
  return blur < 0 ? discrete_gradient(entries_[shot].now, sums) : by_blur[blur];
}

} // namespace exabragg::fit
