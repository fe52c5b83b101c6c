// The one kernel of spots and halos. It takes pixels from a memory policy, a packet at a time, has
// one kind of term summed for them, and adds the sums to the policy's slots. Include this file to
// render with a policy of your own; FullDetector and Whitelist are compiled into the library.
#pragma once

#include "simtbx/render/accumulate.hpp"
#include "simtbx/render/background.hpp"
#include "simtbx/render/background_image.hpp"
#include "simtbx/render/continuous/integrated_spots.hpp"
#include "simtbx/render/continuous/listed_tiles.hpp"
#include "simtbx/render/discrete/every_term.hpp"
#include "simtbx/render/discrete/halos.hpp"
#include "simtbx/render/discrete/spots.hpp"
#include "simtbx/render/lit_tiles.hpp"
#include "simtbx/response/kernel.hpp"
#include "simtbx/spots/finder.hpp"

namespace exabragg::render {

template <class Real>
EXABRAGG_INLINE void add_packet(std::span<Real> accumulator, const Worker& worker,
                                const Packet& packet, const PerLane<std::int64_t>& slot,
                                const PerLane<double>& photons) {
  const auto is_lit = [&](int l) {
    return (static_cast<int>(worker.lane(l) < packet.count) & static_cast<int>(photons[l] != 0)) !=
           0;
  };
  for (auto lit = device::bits_in_thread(is_lit); lit != 0; lit &= lit - 1) {
    const int l = device::lanes_per_thread == 1 ? 0 : device::lowest_bit(lit);
    device::add_to(accumulator[slot[l]], static_cast<Real>(photons[l]));
  }
}

/// Adds a packet's photons to its slots. Other targets than an accumulator overload this.
template <TermKind Terms, class Real>
EXABRAGG_INLINE void serve(std::span<Real> accumulator, const Worker& worker, Terms& terms,
                           const ExposedPanel& exposed, const Packet& packet,
                           const PerLane<std::int64_t>& slot) {
  PerLane<double> photons{};
  terms.add(exposed, packet, photons);
  add_packet(accumulator, worker, packet, slot, photons);
}

/// `Lit` hands out the tiles: it is LitTiles, or ListedTiles for terms from a list of spots.
template <TermKind Terms, class Lit, class Target> struct Kernel {
  Lit lit;
  Target target;

  EXABRAGG_INLINE void operator()(Worker& worker) const {
    Terms terms = lit.terms_of(worker);
    lit.for_each_packet(worker, terms, [&](const Tile& tile, int first) {
      render_packet(worker, terms, tile, first);
      // What terms keep from packet to packet must not depend on which tiles a worker takes.
      if constexpr (requires { terms.leave_tile(lit.scene, target); }) {
        if (first + device::lanes >= tile.items) {
          terms.leave_tile(lit.scene, target);
        }
      }
    });
  }

private:
  EXABRAGG_INLINE void render_packet(const Worker& worker, Terms& terms, const Tile& tile,
                                     int first) const {
    Packet packet;
    packet.count = physics::lesser(tile.items - first, device::lanes);
    PerLane<std::int64_t> slot;
    const auto find = [&](int l, int number) {
      const Item item = lit.indexing.item(tile, number);
      packet.fast[l] = item.fast;
      packet.slow[l] = item.slow;
      slot[l] = item.slot;
    };
    // g++ can then leave out a policy's code for tiles of other sizes, and vectorise the rest. On a
    // GPU the second copy only costs registers.
    if (device::lanes_per_thread > 1 && tile.items == 256) {
      each_lane([&](int l) { find(l, first + worker.lane(l)); });
    } else {
      for (int l = 0; l < device::lanes_per_thread; ++l) {
        find(l, first + physics::lesser(worker.lane(l), packet.count - 1));
      }
    }
    serve(target, worker, terms, panel_of(lit.scene, tile), packet, slot);
  }
};

/// Queues the kernel for one kind of term, with a queue that no other has used.
template <TermKind Terms, PixelIndexing Indexing, class Target>
void launch_terms(const Work& work, const Indexing& indexing, Queue* queue, const Target& target) {
  using Batch = detail::Batch<Indexing>;
  using Lit = LitTiles<Terms, Batch>;
  const Lit lit{
      work.scene, {indexing, work.strides}, queue, work.tiles, device::device_concurrency()};
  if (work.monitor != nullptr) {
    work.monitor->follow({Terms::label, queue, work.tiles.count, Lit::listed_first, lit.shares(),
                          work.scene.stopped});
  }
  if constexpr (Lit::listed_first) {
    device::launch_range("exabragg::cull", work.tiles.count, lit);
  }
  device::launch_workers<Terms::registers, typename ScratchOf<Terms>::Type>(
      Terms::label, Kernel<Terms, Lit, Target>{lit, target});
}

/// The same for terms that come from the list of spots, which it makes piece by piece. The policy
/// has so many `slots`.
template <ListedTerms Terms, PixelIndexing Indexing, class Target>
void launch_listed(const Work& work, const Indexing& indexing, std::int64_t slots, Queue* queue,
                   const Target& target) {
  using Lit = ListedTiles<Terms, detail::Batch<Indexing>>;
  const detail::Batch<Indexing> batch{indexing, work.strides};
  if (work.monitor != nullptr) {
    work.monitor->follow({Terms::label, queue, 0, true, 1, work.scene.stopped});
  }
  work.lists->build(
      {work.plan, work.scene, work.tiles.count, slots, Terms::exact, queue, work.monitor},
      [&](const spots::Piece& piece) { spots::find_spots(work.scene, batch, piece); },
      [&](const spots::ListedPiece& piece) {
        device::launch_workers<Terms::registers, typename Terms::Scratch>(
            Terms::label, Kernel<Terms, Lit, Target>{{work.scene, batch, queue, piece}, target});
      });
}

/// Queues the kernels of one rendering, each with a queue of its own.
template <PixelIndexing Indexing, class Real> class Launcher {
public:
  Launcher(const Work& work, const Indexing& indexing, std::span<Real> accumulator)
      : work_(work), indexing_(indexing), accumulator_(accumulator) {}

  void launch_all() {
    // These come first, so that the host's wait for their list is short.
    launch_integrated_spots();
    if (!work_.plan.curves.empty() || work_.warm_up) {
      launch_background(work_, indexing_, queue_++, accumulator_);
    }
    launch_images(work_, indexing_, accumulator_);
    if constexpr (std::is_same_v<Real, double>) {
      if (work_.plan.lattices.size() > work_.plan.blurs.size() || work_.warm_up) {
        launch<EveryTerm>();
      }
    } else {
      launch_sampled_spots();
      launch_culled<Halos>();
    }
  }

private:
  void launch_integrated_spots() {
    if constexpr (std::is_same_v<Real, float>) {
      if (work_.tally != nullptr) {
        tally_integrated_spots(work_, accumulator_, queue_);
        return;
      }
    }
    if (!work_.plan.blurs.empty() || work_.warm_up) {
      launch_listed<IntegratedSpots<Real>>(work_, indexing_, std::ssize(accumulator_), queue_++,
                                           accumulator_);
    }
  }

  void launch_sampled_spots() {
    if (work_.tally != nullptr) {
      tally_sampled_spots(work_, accumulator_, queue_);
      return;
    }
    launch_culled<Spots<Shape::gauss>>();
    launch_culled<Spots<Shape::square>>();
    launch_culled<Spots<Shape::round>>();
    launch_culled<Spots<Shape::tophat>>();
  }

  template <TermKind Terms> void launch_culled() {
    const auto applies = [](const Lattice& lattice) { return Terms::apply_to(lattice); };
    if (std::ranges::any_of(work_.plan.lattices, applies) || work_.warm_up) {
      launch<Terms>();
    }
  }

  template <TermKind Terms> void launch() {
    launch_terms<Terms>(work_, indexing_, queue_++, accumulator_);
  }

  const Work& work_;
  Indexing indexing_;
  std::span<Real> accumulator_;
  Queue* queue_ = work_.queues.data();
};

template <PixelIndexing Indexing, class Real>
void accumulate(const Work& work, const Indexing& indexing, std::span<Real> accumulator) {
  Launcher<Indexing, Real>(work, indexing, accumulator).launch_all();
}

} // namespace exabragg::render
