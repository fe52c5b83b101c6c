// Sums the patches of a square.
#pragma once

#include "simtbx/render/continuous/integrated_spots.hpp"
#include "simtbx/spots/landings.hpp"

namespace exabragg::render {

template <class Real>
EXABRAGG_INLINE void add_patch(const Worker& worker, const StagedPatch<Real> patch, Real* sums) {
  with_share<Real>(patch.sharpness, [&](auto share) {
    with_formula(typename decltype(share)::type(patch.shape), [&](const auto& share_at) {
      for_each_pixel(worker, patch.blocks, [&](int place, int /*l*/, float x, float y) {
        const Real sum = sums[place];
        const Real added = std::fma(patch.photons, share_at(x - patch.x, y - patch.y), sum);
        sums[place] = patch.touches(x, y) ? added : sum;
      });
    });
  });
}

template <class Real>
EXABRAGG_CALLED void sum_square(const Worker& worker, const ExposedPanel& exposed,
                                const Square& square) {
  auto& scratch = worker.scratch<SquareScratch<Real>>();
  worker.share(Square::pixels, [&](int i) { scratch.sums[i] = 0; });
  const auto add_row = [&](const LandingRow& /*row*/, const PerLane<Landed>& landed) {
    const int patches = worker.greatest([&](int l) { return landed[l].patches; });
    for (int number = 0; number < patches; ++number) {
      for (int l = 0; l < device::lanes_per_thread; ++l) {
        StagedPatch<Real>& staged = scratch.patches[worker.lane(l)];
        staged.blocks = 0;
        if (number < landed[l].patches) {
          staged = landed[l].template patch<Real>(exposed.scene, scratch, number);
        }
      }
      worker.barrier();
      worker.search(
          device::lanes, [&](int i) { return scratch.patches[i].blocks != 0; },
          [&](int i) { add_patch(worker, scratch.patches[i], scratch.sums.data()); });
      worker.barrier();
    }
  };
  for_each_landing_row(worker, exposed, square, add_row);
  worker.barrier();
}

// NOLINTNEXTLINE(misc-definitions-in-headers): only one file includes this where it is not inline.
EXABRAGG_CALLED bool may_have_spots(const ExposedPanel& exposed, const PixelBox& box) {
  return is_reached(exposed, box);
}

} // namespace exabragg::render
