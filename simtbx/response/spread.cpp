#include "simtbx/response/spread.hpp"

#include "simtbx/device/lanes.hpp"
#include "simtbx/physics/functions.hpp"

namespace exabragg::response {
namespace {

using device::each_lane;
using device::lanes_per_thread;
using device::PerLane;
using device::worker_threads;
using physics::lesser;

/// A lane sums one column of a patch, so each value that it loads serves every row. A pixel's terms
/// come by rising row and then distance. Terms beyond its radius are exactly 0, so its sum does not
/// depend on the patch that it lies in.
template <class Real> struct SpreadPatches {
  Spread plan;
  const Real* signal;
  Real* spread;

  using Sums = std::array<PerLane<Real>, patch_height>;

  EXABRAGG_FLAT KOKKOS_FUNCTION void operator()(std::int64_t thread) const {
    const PixelBox patch = plan.patches[thread / worker_threads];
    const auto column = static_cast<int>(thread % worker_threads) * lanes_per_thread;
    const PanelPixels panel = plan.panels[patch.panel];
    const PixelBox around = panel.widened(patch, plan.radius);
    Sums sums{};
    for (int slow = around.slow_begin; slow < around.slow_end; ++slow) {
      const int first_share = (slow - patch.slow_begin + plan.radius) * (plan.radius + 1);
      add_row(signal + plan.widened.place(panel.flat(slow, around.fast_begin)),
              around.fast_end - around.fast_begin, patch.fast_begin - around.fast_begin + column,
              &plan.shares[first_share], sums);
    }
    const int columns = lesser(patch.fast_end - patch.fast_begin - column, +lanes_per_thread);
    for_each_row([&](int row) {
      if (const int slow = patch.slow_begin + row; slow < patch.slow_end) {
        Real* out = spread + plan.widened.place(panel.flat(slow, patch.fast_begin)) + column;
        for (int l = 0; l < lanes_per_thread; ++l) {
          if (l < columns) {
            out[l] = sums[row][l];
          }
        }
      }
    });
  }

  EXABRAGG_INLINE void add_row(const Real* values, int length, int centre, const Shares* shares,
                               Sums& sums) const {
    const auto at = [&](int i) {
      return static_cast<unsigned>(i) < static_cast<unsigned>(length) ? values[i] : Real{0};
    };
    for (int distance = 0; distance <= plan.radius; ++distance) {
      PerLane<Real> pair;
      each_lane([&](int l) { pair[l] = at(centre + l - distance) + at(centre + l + distance); });
      const Shares here = shares[distance];
      for_each_row([&](int row) {
        const Real share = here.to_row[row];
        each_lane([&](int l) { sums[row][l] = std::fma(share, pair[l], sums[row][l]); });
      });
    }
  }

  /// Unrolled, which keeps the sums in registers.
  template <int row = 0, class Body> static EXABRAGG_INLINE void for_each_row(Body body) {
    if constexpr (row < patch_height) {
      body(row);
      for_each_row<row + 1>(body);
    }
  }
};

template <class Real> void launch_as(const Spread& plan, Reals signal, Reals spread) {
  device::launch_range("exabragg::point spread", std::ssize(plan.patches) * worker_threads,
                       SpreadPatches<Real>{plan, static_cast<const Real*>(signal.data),
                                           static_cast<Real*>(spread.data)});
}

} // namespace

int patch_width() { return device::lanes; }

void Spread::launch(Reals signal, Reals spread) const {
  (signal.exact ? launch_as<double> : launch_as<float>)(*this, signal, spread);
}

} // namespace exabragg::response
