// Fisher's information on the shape of one spot. It steers the steps of a refinement and gives the
// errors of its result, and for both it is enough to take the spot's core as one Gaussian.
#pragma once

#include "simtbx/refine/scratch.hpp"
#include "simtbx/refine/wings.hpp"

namespace exabragg::refine {

/// Its rows are ln of the model's photons, x, y, xx, xy and yy, and then the wings' weights.
using ShapeMatrix =
    std::array<std::array<double, shape_count + wing_count>, shape_count + wing_count>;

/// Lets the variable `pivot` follow the later ones before `end`. Its prior has the curvature
/// `added`.
template <std::size_t count>
EXABRAGG_INLINE void eliminate(std::array<std::array<double, count>, count>& all, int pivot,
                               int end, double added) {
  const std::array<double, count> row = all[pivot];
  const double per_pivot = 1 / (row[pivot] + added + 1e-30);
  for (int i = pivot; i < end; ++i) {
    for (int j = pivot; j < end; ++j) {
      all[i][j] -= row[i] * row[j] * per_pivot;
    }
  }
}

/// A pixel's derivatives by a plane about the core's centre, and by the core's shape.
using CoreModes = std::array<float, 3 + shape_count>;

/// Calls visit(pixel, l, modes) for each pixel.
template <class Visit>
EXABRAGG_INLINE void for_each_core_mode(const Worker& worker, Grid grid,
                                        const physics::Patch<double>& core, const Visit& visit) {
  const auto x0 = static_cast<float>(core.x);
  const auto y0 = static_cast<float>(core.y);
  with_share_of(core, [&](const physics::Patch<double>& /*patch*/, const auto& share) {
    spots::with_formula(share, [&](const auto& share_at) {
      grid.for_all(worker, [&](int pixel, int l, float x, float y) {
        const physics::ShareDerivatives by = share.derivatives(x - x0, y - y0);
        visit(pixel, l,
              CoreModes{1, x - x0, y - y0, share_at(x - x0, y - y0), by.x, by.y, by.xx, by.xy,
                        by.yy});
      });
    });
  });
}

/// The weighted sums of the products of the core's modes and then the wings, over the pixels.
using ModeProducts =
    std::array<std::array<double, 3 + shape_count + wing_count>, 3 + shape_count + wing_count>;

EXABRAGG_INLINE void set_wing_rows(const Worker& worker, Grid grid,
                                   const physics::Patch<double>& whole, ModeProducts& all) {
  constexpr int count = std::tuple_size_v<CoreModes>;
  const float* weights = worker.scratch<Scratch>().profile.data();
  const auto x0 = static_cast<float>(whole.x);
  const auto y0 = static_cast<float>(whole.y);
  for (int row = count; row < count + wing_count; ++row) {
    const Wing::Share wing = Wing::number(row - count).share_about(whole);
    std::array<PerLane<float>, count> with_core{};
    for_each_core_mode(worker, grid, whole, [&](int pixel, int l, const CoreModes& modes) {
      const float weighted = weights[pixel] * wing.at(modes[1], modes[2]);
      for (int j = 0; j < count; ++j) {
        with_core[j][l] = std::fma(weighted, modes[j], with_core[j][l]);
      }
    });
    for (int j = 0; j < count; ++j) {
      all[row][j] = all[j][row] = worker.sum_over_lanes(with_core[j]);
    }
    for (int j = count; j <= row; ++j) {
      const Wing::Share other = Wing::number(j - count).share_about(whole);
      PerLane<float> sum{};
      grid.for_all(worker, [&](int pixel, int l, float x, float y) {
        sum[l] += weights[pixel] * wing.at(x - x0, y - y0) * other.at(x - x0, y - y0);
      });
      all[row][j] = all[j][row] = worker.sum_over_lanes(sum);
    }
  }
}

/// The scratch has each pixel's weight. `whole` has the spot's fitted photons and its core's
/// moments. The plane and the factor follow the shape, and the factor's prior has the curvature
/// `held`. The wings' rows are set only `by_wings`.
EXABRAGG_INLINE ShapeMatrix shape_information(const Worker& worker, Grid grid,
                                              const physics::Patch<double>& whole, double in_core,
                                              double held, bool by_wings) {
  constexpr int planes = 3;
  constexpr int count = planes + shape_count;
  const float* weights = worker.scratch<Scratch>().profile.data();
  std::array<PerLane<float>, count*(count + 1) / 2> sums{};
  for_each_core_mode(worker, grid, whole, [&](int pixel, int l, const CoreModes& modes) {
    int place = 0;
    for (int i = 0; i < count; ++i) {
      const float weighted = weights[pixel] * modes[i];
      for (int j = 0; j <= i; ++j, ++place) {
        sums[place][l] = std::fma(weighted, modes[j], sums[place][l]);
      }
    }
  });
  ModeProducts all{};
  for (int i = 0, place = 0; i < count; ++i) {
    for (int j = 0; j <= i; ++j, ++place) {
      all[i][j] = all[j][i] = worker.sum_over_lanes(sums[place]);
    }
  }
  const int end = by_wings ? count + wing_count : count;
  if (by_wings) {
    set_wing_rows(worker, grid, whole, all);
  }
  // The wings move with the core, but tell less.
  const double of_core = whole.mass * physics::root(in_core);
  const auto photons_of = [&](int i) {
    return i < planes ? 1 : (i < count ? of_core : whole.mass * in_core);
  };
  for (int i = 0; i < end; ++i) {
    for (int j = 0; j < end; ++j) {
      all[i][j] *= photons_of(i) * photons_of(j);
    }
    all[i][i] *= 1 + 1e-5; // This outweighs the rounding of the sums.
  }
  for (int pivot = 0; pivot < planes; ++pivot) {
    eliminate(all, pivot, end, 0);
  }
  eliminate(all, planes, end, held); // The factor moves the pixels as the model's photons do.
  ShapeMatrix information{};
  for (int i = planes; i < end; ++i) {
    for (int j = planes; j < end; ++j) {
      information[i - planes][j - planes] = all[i][j];
    }
  }
  return information;
}

} // namespace exabragg::refine
