// Fisher's information on the shape of one spot. It steers the steps of a refinement and gives the
// errors of its result, and for both it is enough to take the spot as one Gaussian.
#pragma once

#include "simtbx/refine/scratch.hpp"

namespace exabragg::refine {

/// Its rows are ln of the model's photons, x, y, xx, xy and yy.
using ShapeMatrix = std::array<std::array<double, shape_count>, shape_count>;

/// Lets the variable `pivot` follow the later ones. Its prior has the curvature `added`.
template <std::size_t count>
EXABRAGG_INLINE void eliminate(std::array<std::array<double, count>, count>& all, std::size_t pivot,
                               double added) {
  const std::array<double, count> row = all[pivot];
  const double per_pivot = 1 / (row[pivot] + added + 1e-30);
  for (std::size_t i = pivot; i < count; ++i) {
    for (std::size_t j = pivot; j < count; ++j) {
      all[i][j] -= row[i] * row[j] * per_pivot;
    }
  }
}

/// The scratch has each pixel's weight. `whole` has the spot's fitted photons and its moments. The
/// plane and the factor follow the shape, and the factor's prior has the curvature `held`.
EXABRAGG_INLINE ShapeMatrix shape_information(const Worker& worker, Grid grid,
                                              const physics::Patch<double>& whole, double held) {
  constexpr int planes = 3;
  constexpr int count = planes + shape_count;
  const float* weights = worker.scratch<Scratch>().profile.data();
  std::array<PerLane<float>, count*(count + 1) / 2> sums{};
  physics::Patch<double> everywhere = whole;
  everywhere.yy = 1e6;
  with_share_of(whole, [&](const physics::Patch<double>& patch, const auto& share) {
    const auto x0 = static_cast<float>(patch.x);
    const auto y0 = static_cast<float>(patch.y);
    spots::with_formula(share, [&](const auto& share_at) {
      grid.for_each_near(worker, everywhere, [&](int pixel, int l, float x, float y) {
        const physics::ShareDerivatives by = share.derivatives(x - x0, y - y0);
        const std::array<float, count> modes{
            1, x - x0, y - y0, share_at(x - x0, y - y0), by.x, by.y, by.xx, by.xy, by.yy};
        int place = 0;
        for (int i = 0; i < count; ++i) {
          const float weighted = weights[pixel] * modes[i];
          for (int j = 0; j <= i; ++j, ++place) {
            sums[place][l] = std::fma(weighted, modes[j], sums[place][l]);
          }
        }
      });
    });
  });
  std::array<std::array<double, count>, count> all;
  for (int i = 0, place = 0; i < count; ++i) {
    for (int j = 0; j <= i; ++j, ++place) {
      all[i][j] = all[j][i] = worker.sum_over_lanes(sums[place]) * (i < planes ? 1 : whole.mass) *
                              (j < planes ? 1 : whole.mass);
    }
    all[i][i] *= 1 + 1e-5; // This outweighs the rounding of the sums.
  }
  for (int pivot = 0; pivot < planes; ++pivot) {
    eliminate(all, pivot, 0);
  }
  eliminate(all, planes, held); // The factor moves the pixels as the model's photons do.
  ShapeMatrix information;
  for (int i = 0; i < shape_count; ++i) {
    for (int j = 0; j < shape_count; ++j) {
      information[i][j] = all[planes + i][planes + j];
    }
  }
  return information;
}

} // namespace exabragg::refine
