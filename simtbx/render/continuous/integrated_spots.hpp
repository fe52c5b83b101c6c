// Bragg spots of the continuous method. A worker sums the patches of a whole square in its scratch,
// and serves packets from there for as long as they lie in that square.
#pragma once

#include "simtbx/render/continuous/squares.hpp"
#include "simtbx/spots/division.hpp"

namespace exabragg::render {

template <class Real> struct SquareScratch : DivisionScratch {
  std::array<StagedPatch<Real>, device::lanes> patches;
  std::array<Real, Square::pixels> sums; ///< They are in the order of Square::place_of().
};

/// Sets the sums in the worker's SquareScratch.
template <class Real>
EXABRAGG_CALLED void sum_square(const Worker& worker, const ExposedPanel& exposed,
                                const Square& square);
/// False only if every square that the box has pixels in sums to 0.
EXABRAGG_CALLED bool may_have_spots(const ExposedPanel& exposed, const PixelBox& box);

template <class Real> class IntegratedSpots {
public:
  static constexpr const char* label = "exabragg::integrated spots";
  static constexpr bool culled = true;
  static constexpr bool costly = false; // Workers that shared a tile would each sum its square.
  static constexpr int registers = 168;

  using Scratch = SquareScratch<Real>;

  static EXABRAGG_INLINE bool apply_to(const Lattice& lattice) { return lattice.continuous(); }
  static EXABRAGG_INLINE bool may_reach(const ExposedPanel& exposed, const PixelBox& box) {
    return may_have_spots(exposed, box);
  }

  EXABRAGG_INLINE explicit IntegratedSpots(Worker& worker) : worker_(worker) {}

  EXABRAGG_INLINE void add(const ExposedPanel& exposed, const Packet& packet,
                           PerLane<double>& photons) {
    for_each_square(
        worker_, exposed, packet, [&](const Square& square, const PerLane<int>& inside) {
          if (!square.is(summed_)) {
            summed_ = square;
            sum_square<Real>(worker_, exposed, square);
          }
          const PerLane<float> open = unshadowed(exposed, packet);
          const Real* sums = worker_.scratch<Scratch>().sums.data();
          each_lane([&](int l) {
            const Real sum = open[l] * sums[Square::place_of(packet.fast[l], packet.slow[l])];
            photons[l] = inside[l] != 0 ? sum : photons[l];
          });
        });
  }

private:
  Worker& worker_;
  Square summed_;
};

} // namespace exabragg::render

// A CPU's kernels call one copy of the two functions above, which is in the library.
#ifdef EXABRAGG_HAS_VENDOR
#include "simtbx/render/continuous/square_sum.hpp"
#endif
