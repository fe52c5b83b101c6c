// Bragg spots of the continuous method. A worker sums the listed patches of a whole square in its
// scratch, and serves packets from there for as long as they lie in that square.
#pragma once

#include "simtbx/render/continuous/count_loss.hpp"
#include "simtbx/render/continuous/squares.hpp"

namespace exabragg::render {

/// Sets the first of the sums in the worker's SquareScratch, from those of a tile's `entries` that
/// are the square's. Gives false, and sets nothing, if no patch touches the square.
template <class Real>
EXABRAGG_CALLED bool shade_square(const Worker& worker, const List& list, Slice entries,
                                  Square square);

template <class Real> class IntegratedSpots {
public:
  static constexpr const char* label = "exabragg::integrated spots";
  static constexpr bool exact = std::is_same_v<Real, double>;
  static constexpr int registers = exact ? 168 : 72;

  using Scratch = SquareScratch<Real>;

  EXABRAGG_INLINE IntegratedSpots(Worker& worker, const List& list)
      : worker_(worker), list_(list) {}

  EXABRAGG_INLINE void enter(const Tile& tile, Slice entries) {
    entries_ = entries;
    only_ = only_square_of(tile.box);
    summed_ = {};
  }

  /// Whether the rest of the tile is known to be dark.
  [[nodiscard]] EXABRAGG_INLINE bool is_dark() const { return !lit_ && !only_.is({}); }

  EXABRAGG_INLINE void add(const ExposedPanel& exposed, const Packet& packet,
                           PerLane<double>& photons) {
    add_shaded(exposed, packet, photons,
               [](const auto&... all) { return shade_square<Real>(all...); });
  }

protected:
  /// `shade` does what shade_square() does.
  template <class Shade>
  EXABRAGG_INLINE void add_shaded(const ExposedPanel& exposed, const Packet& packet,
                                  PerLane<double>& photons, const Shade& shade) {
    for_each_square(worker_, packet, only_, [&](Square square, const PerLane<int>& inside) {
      if (!square.is(summed_)) {
        summed_ = square;
        lit_ = shade(worker_, list_, entries_, square);
        if (const DeadTime& dead = exposed.exposure.timing.dead; lit_ && dead.share > 0) {
          make_steady<Real>(worker_, list_, entries_, square, dead);
        }
      }
      if (lit_) {
        const Real* sums = worker_.scratch<Scratch>().sums[0].data();
        each_lane([&](int l) {
          const Real sum = sums[Blocks::place_of(packet.fast[l], packet.slow[l])];
          photons[l] = inside[l] != 0 ? sum : photons[l];
        });
      }
    });
    hide_shadowed(worker_, exposed, packet, photons);
  }

private:
  Worker& worker_;
  const List& list_;
  Slice entries_{};
  Square only_{}, summed_{};
  bool lit_ = false;
};

} // namespace exabragg::render

// A CPU's kernels call one copy of shade_square(), which is in the library.
#ifdef EXABRAGG_HAS_VENDOR
#include "simtbx/render/continuous/shading.hpp"
#endif
