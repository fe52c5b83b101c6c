#include "simtbx/model/method.hpp"
#include "simtbx/scene/grouping.hpp"
#include "simtbx/scene/plan.hpp"

namespace exabragg::scene {
namespace {

/// Covers rounding in what culling computes from a support.
constexpr double slack = 1.001;

double greatest_row_sum(const Mat3& m) {
  const auto sum = [](Vec3 row) { return dot(absolute(row), Vec3{1, 1, 1}); };
  return std::max({sum(m.x), sum(m.y), sum(m.z)});
}

/// A bound on how much `m` lengthens a vector (Gershgorin's, on mᵀm).
double stretch_bound(const Mat3& m) { return std::sqrt(greatest_row_sum(transpose(m) * m)); }

/// The offsets for which a reflection is the nearest.
Support nearest_cell(const Mat3& reciprocal_cell) {
  double radius = 0;
  for (const Vec3 corner : {Vec3{1, 1, 1}, Vec3{-1, 1, 1}, Vec3{1, -1, 1}, Vec3{1, 1, -1}}) {
    radius = std::max(radius, norm(reciprocal_cell * corner) / 2);
  }
  return {Vec3{slack / 2, slack / 2, slack / 2}.as<float>(), static_cast<float>(slack * radius)};
}

Support spot_support(const Lattice& lattice) {
  const Support cell = nearest_cell(lattice.reciprocal_cell);
  if (lattice.shape == Shape::square || lattice.shape == Shape::round) {
    return cell;
  }
  const double rho =
      slack * std::sqrt(lattice.shape == Shape::tophat ? tophat_rim
                                                       : gauss_cutoff / physics::gauss_halvings);
  const Mat3 to_offset = inverse(lattice.metric);
  const auto half_width = [&](Vec3 row) {
    return std::min(static_cast<float>(rho * norm(row)), cell.half_width.x);
  };
  const double radius = rho * stretch_bound(lattice.reciprocal_cell * to_offset);
  return {{half_width(to_offset.x), half_width(to_offset.y), half_width(to_offset.z)},
          std::min(static_cast<float>(radius), cell.radius)};
}

double distortion_of(const std::vector<Mat3>& rotations) {
  double greatest = 0;
  for (const Mat3& rotation : rotations) {
    const Mat3 product = transpose(rotation) * rotation;
    greatest = std::max(greatest, greatest_row_sum({product.x - identity.x, product.y - identity.y,
                                                    product.z - identity.z}));
  }
  return greatest;
}

void add_orientations(Plan& plan, const Crystal& crystal, const Scan& scan) {
  for (std::int64_t step = 0; step < scan.step_count(); ++step) {
    const Mat3 turn = scan.rotation_at(step);
    for (const Mat3& domain : crystal.mosaic_rotations) {
      plan.orientations.push_back(crystal.cell() * transpose(turn * domain));
    }
  }
}

void add_clusters(Plan& plan, Slice orientations, double q_max) {
  const auto elements = [](const Mat3& m) {
    return std::array{m.x.x, m.x.y, m.x.z, m.y.x, m.y.y, m.y.z, m.z.x, m.z.y, m.z.z};
  };
  const auto emit = [&](std::span<Mat3> run, const auto& lowest, const auto& highest) {
    const auto half_of = [&](double sign) {
      const auto at = [&](std::size_t i) { return (highest[i] + sign * lowest[i]) / 2; };
      return Mat3{{at(0), at(1), at(2)}, {at(3), at(4), at(5)}, {at(6), at(7), at(8)}}.as<float>();
    };
    plan.clusters.push_back(
        {{static_cast<int>(run.data() - plan.orientations.data()), static_cast<int>(run.size())},
         half_of(1),
         half_of(-1)});
  };
  group_nearby(part_of(plan.orientations, orientations), cluster_width / q_max, elements, emit);
}

void add_halos(Plan& plan, Lattice& lattice, const Crystal& crystal, const Diffuse& diffuse) {
  lattice.halo_factor =
      crystal.scale / lattice.orientations.count *
      physics::halo_factor(diffuse, crystal.cell_count(), crystal.cell_volume_A3());
  lattice.stencil = {static_cast<int>(diffuse.stencil)};
  lattice.halos = nearest_cell(lattice.reciprocal_cell);
  lattice.halo_operators = appended(plan.halo_operators, [&] {
    for (const Mat3& symmetry : diffuse.operators) {
      plan.halo_operators.push_back(
          physics::halo_operator(diffuse, lattice.reciprocal_cell, symmetry));
    }
  });
}

} // namespace

void plan_lattice(Plan& plan, const Crystal& crystal, const Scan& scan, Method method,
                  double q_max) {
  Lattice lattice{};
  Scan stepped = scan;
  if (method == Method::continuous) {
    stepped.steps = detail::continuous_steps(scan);
    lattice.blur = static_cast<int>(plan.blurs.size());
    plan_blur(plan, crystal, q_max);
  }
  lattice.shape = crystal.shape;
  lattice.metric = crystal.spot_metric();
  lattice.reciprocal_cell = inverse(crystal.cell());
  lattice.b_factor_A2 = crystal.b_factor_A2;
  lattice.orientations =
      appended(plan.orientations, [&] { add_orientations(plan, crystal, stepped); });
  const int run = lattice.continuous() ? plan.blurs.back().rotations : lattice.orientations.count;
  lattice.clusters = appended(plan.clusters, [&] {
    for (int first = lattice.orientations.first; first < lattice.orientations.end(); first += run) {
      add_clusters(plan, {first, run}, q_max);
    }
  });
  lattice.spot_factor =
      crystal.scale * physics::square(crystal.cell_count()) / lattice.orientations.count;
  if (crystal.diffuse) {
    add_halos(plan, lattice, crystal, *crystal.diffuse);
  }

  const double distortion = distortion_of(crystal.mosaic_rotations);
  const Vec3 edges{norm(crystal.a_A), norm(crystal.b_A), norm(crystal.c_A)};
  lattice.spots = spot_support(lattice);
  lattice.coarse_reciprocal_cell = lattice.reciprocal_cell.as<float>();
  lattice.coarse_metric = lattice.metric.as<float>();
  lattice.edges_A = ((1 + distortion) * edges).as<float>();
  // In an oblique cell a reflection's length is a difference of larger terms, which round.
  const double obliquity = edges.x * edges.y * edges.z / crystal.cell_volume_A3();
  lattice.distortion = static_cast<float>(distortion + 2e-6 * obliquity);
  plan.lattices.push_back(lattice);
}

} // namespace exabragg::scene
