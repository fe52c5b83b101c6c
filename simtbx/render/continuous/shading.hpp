// Sums the listed patches that touch a square.
#pragma once

#include "simtbx/render/continuous/integrated_spots.hpp"

namespace exabragg::render {

/// A second sink sees each spot's photons as they are added to the square. This one ignores them.
struct NoSink {
  /// All threads call this before the patches of an entry are added.
  EXABRAGG_INLINE void enter(int /*entry*/) const {}
  /// `place` is that of the pixel, among the sums of the calling thread's group.
  template <class Real> EXABRAGG_INLINE void add(int /*place*/, Real /*photons*/) const {}
};

template <class Share, class Real, class Sink>
EXABRAGG_INLINE void add_by_blocks(const Worker& worker, const PlacedPatch<Real> patch, Real* sums,
                                   const Sink& sink) {
  constexpr float half = 0.5F * (Blocks::width - 1);
  const device::LaneBits touched = device::bits_in_thread([&](int block) {
    return static_cast<int>(block < Blocks::count) &
           static_cast<int>(patch.touches(Blocks::block_x(block), Blocks::block_y(block), half));
  });
  const Share share(patch.shape);
  for (device::LaneBits blocks = touched; blocks != 0; blocks &= blocks - 1) {
    const int block = device::lowest_bit(blocks);
    const float block_x = Blocks::block_x(block);
    const float block_y = Blocks::block_y(block);
    Real* own = sums + block * Blocks::lanes;
    each_lane([&](int l) {
      const int member = Blocks::member_of(worker, l);
      const float x = block_x + Blocks::member_x(member);
      const float y = block_y + Blocks::member_y(member);
      const Real sum = own[member];
      const Real part = share.at(x - patch.x, y - patch.y);
      const Real added = std::fma(patch.photons, part, sum);
      const bool counts = patch.touches(x, y);
      own[member] = counts ? added : sum;
      const Real photons = patch.photons * part;
      sink.add(block * Blocks::lanes + member, counts ? photons : 0);
    });
  }
}

/// The group takes the first `count` pixels of the patch's window.
template <class Share, class Real, class Sink>
EXABRAGG_INLINE void add_by_window(const Worker& worker, const PlacedPatch<Real>& patch,
                                   const Window window, int count, Real* sums, const Sink& sink) {
  const Real x = Real(0.5) - patch.x;
  const Real y = Real(0.5) - patch.y;
  const Real mass = patch.photons;
  with_formula(Share(patch.shape), [&](const auto& share_at) {
    for (int first = Blocks::member_of(worker, 0); first < count; first += Blocks::lanes) {
      PerLane<Real> photons;
      PerLane<int> places;
      each_lane([=, &photons, &places](int l) {
        const auto [fast, slow] = window.pixel(first + l);
        photons[l] = mass * share_at(static_cast<Real>(fast) + x, static_cast<Real>(slow) + y);
        places[l] = Blocks::place_of(fast, slow);
      });
      for (int l = 0; l < device::lanes_per_thread && first + l < count; ++l) {
        sums[places[l]] += photons[l];
        sink.add(places[l], photons[l]);
      }
    }
  });
}

/// Adds the first `count` of the scratch's patches, which the groups take in turn.
template <class Real, class Sink>
EXABRAGG_INLINE void add_patches(const Worker& worker, int count, Sharpness sharpness,
                                 const Sink& sink) {
  auto& scratch = worker.scratch<SquareScratch<Real>>();
  const int group = Blocks::group_of(worker);
  Real* sums = scratch.sums[group].data();
  with_share<Real>(sharpness, [&](auto kind) {
    using Share = decltype(kind)::type;
    for (int first = 0; first < count; first += Blocks::groups) {
      const int own = physics::lesser(first + group, count - 1);
      const bool held = first + group < count;
      if constexpr (goes_by_blocks<Share>) {
        if (held) {
          add_by_blocks<Share>(worker, scratch.patches[own], sums, sink);
        }
      } else {
        const Window& window = scratch.windows[own];
        add_by_window<Share>(worker, scratch.patches[own], window, held ? window.count() : 0, sums,
                             sink);
        worker.barrier(); // In the next window, other lanes may have these pixels.
      }
    }
  });
}

/// Puts those of a row of patches that touch the square in the scratch, and gives their number.
template <class Real>
EXABRAGG_INLINE int place_patches(const Worker& worker, const ListedPatch<Real>* row, int count,
                                  Sharpness sharpness, Square square) {
  device::LaneBits own = 0;
  for (int l = 0; l < device::lanes_per_thread && worker.lane(l) < count; ++l) {
    own |= static_cast<device::LaneBits>(row[worker.lane(l)].touches(square)) << l;
  }
  const device::LaneBits touching = worker.join_bits(own);
  if (touching != 0) {
    auto& scratch = worker.scratch<SquareScratch<Real>>();
    worker.barrier();
    for (; own != 0; own &= own - 1) {
      const int lane = worker.lane(device::lanes_per_thread == 1 ? 0 : device::lowest_bit(own));
      const int place = device::bit_count(touching & ((device::LaneBits{1} << lane) - 1));
      PlacedPatch<Real>& patch = scratch.patches[place];
      row[lane].place_in(square, patch);
      if (!Blocks::in_vectors || sharpness == Sharpness::sharp) {
        scratch.windows[place] = Window(patch);
      }
    }
    worker.barrier();
  }
  return device::bit_count(touching);
}

template <class Real, class Sink>
EXABRAGG_INLINE bool shade_square_into(const Worker& worker, const List& list, Slice entries,
                                       Square square, Sink&& sink) {
  auto& scratch = worker.scratch<SquareScratch<Real>>();
  bool lit = false;
  const auto add_spot = [&](Slice patches, Sharpness sharpness, int entry) {
    for (int first = patches.first; first < patches.end(); first += device::lanes) {
      const int count = place_patches(worker, list.patches<Real>() + first, patches.end() - first,
                                      sharpness, square);
      if (count == 0) {
        continue;
      }
      if (!lit) {
        lit = true;
        worker.share(Square::pixels, [&](int i) {
          for (int group = 0; group < Blocks::groups; ++group) {
            scratch.sums[group][i] = 0;
          }
        });
      }
      sink.enter(entry);
      add_patches<Real>(worker, count, sharpness, sink);
    }
  };
  for_each_entry(worker, list, entries, square, scratch.entries, add_spot);
  if (lit) {
    worker.share(Blocks::groups > 1 ? Square::pixels : 0, [&](int i) {
      for (int group = 1; group < Blocks::groups; ++group) {
        scratch.sums[0][i] += scratch.sums[group][i];
      }
    });
  }
  return lit;
}

template <class Real>
EXABRAGG_CALLED bool shade_square(const Worker& worker, const List& list, Slice entries,
                                  Square square) {
  return shade_square_into<Real>(worker, list, entries, square, NoSink{});
}

} // namespace exabragg::render
