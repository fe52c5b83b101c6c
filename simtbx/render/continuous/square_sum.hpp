// Sums the patches of a square, block by block.
#pragma once

#include "simtbx/render/continuous/integrated_spots.hpp"
#include "simtbx/render/continuous/patches.hpp"

namespace exabragg::render {

template <class Share, class Real>
EXABRAGG_INLINE void add_patch(const Worker& worker, const StagedPatch<Real> patch, int block,
                               PerLane<Real>& sum) {
  with_formula(Share(patch.shape), [&](const auto& share_at) {
    each_lane([&](int l) {
      const float x = Square::block_x(block) + Square::lane_x(worker.lane(l));
      const float y = Square::block_y(block) + Square::lane_y(worker.lane(l));
      const Real added = std::fma(patch.photons, share_at(x - patch.x, y - patch.y), sum[l]);
      sum[l] = patch.touches(x, y) ? added : sum[l];
    });
  });
}

template <class Share, class Real>
EXABRAGG_INLINE void add_patches(const Worker& worker, SquareScratch<Real>& scratch, int count) {
  device::repeat<1>(0, Square::blocks, [&](int block, bool /*counts*/) {
    PerLane<Real> sum{};
    bool met = false;
    worker.search(
        count, [&](int i) { return (scratch.patches[i].blocks >> block & 1) != 0; },
        [&](int i) {
          add_patch<Share>(worker, scratch.patches[i], block, sum);
          met = true;
        });
    if (met) {
      Real* sums = &scratch.sums[block * device::lanes];
      each_lane([&](int l) { sums[worker.lane(l)] += sum[l]; });
    }
  });
}

template <class Real>
EXABRAGG_CALLED void sum_square(const Worker& worker, const ExposedPanel& exposed,
                                const Square& square) {
  auto& scratch = worker.scratch<SquareScratch<Real>>();
  worker.share(Square::pixels, [&](int i) { scratch.sums[i] = 0; });
  for_each_patch_row<Real>(
      worker, exposed, square,
      [&](const Meeting& /*meeting*/, const PatchRow& row) {
        with_share<Real>(scratch.division.sharpness, [&](auto share) {
          add_patches<typename decltype(share)::type>(worker, scratch, row.count);
        });
      },
      [](const Meeting& /*meeting*/) {});
  worker.barrier();
}

// NOLINTNEXTLINE(misc-definitions-in-headers): only one file includes this where it is not inline.
EXABRAGG_CALLED bool may_have_spots(const ExposedPanel& exposed, const PixelBox& box) {
  return any_meeting(exposed, box);
}

} // namespace exabragg::render
