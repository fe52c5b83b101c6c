// Sums the listed patches that touch a square.
#pragma once

#include "simtbx/render/continuous/integrated_spots.hpp"

namespace exabragg::render {

/// A second sink sees each spot's photons as they are added to the square. This one ignores them.
struct NoSink {
  /// All threads call this before the patches of an entry are added.
  EXABRAGG_INLINE void enter(int /*entry*/) const {}
  /// A thread names the blocks that it adds to, with a bit for each.
  EXABRAGG_INLINE void touch(device::LaneBits /*blocks*/) const {}
  /// `place` is that of the pixel, among the sums of the calling thread's group.
  template <class Real> EXABRAGG_INLINE void add(int /*place*/, Real /*photons*/) const {}
};

template <class Share, class Real, class Sink>
EXABRAGG_INLINE void add_patch(const Worker& worker, const BlockedPatch<Share, Real> patch,
                               Real* sums, Sink& sink) {
  sink.touch(patch.blocks);
  for (device::LaneBits blocks = patch.blocks; blocks != 0; blocks &= blocks - 1) {
    const int block = device::lowest_bit(blocks);
    const float block_x = Blocks::block_x(block);
    const float block_y = Blocks::block_y(block);
    Real* own = sums + block * Blocks::lanes;
    each_lane([&](int l) {
      const int member = Blocks::member_of(worker, l);
      const float x = block_x + Blocks::member_x(member);
      const float y = block_y + Blocks::member_y(member);
      const Real sum = own[member];
      const Real part = patch.share.at(x - patch.x, y - patch.y);
      const Real added = std::fma(patch.photons, part, sum);
      const bool counts = patch.touches(x, y);
      own[member] = counts ? added : sum;
      const Real photons = patch.photons * part;
      sink.add(block * Blocks::lanes + member, counts ? photons : 0);
    });
  }
}

template <class Share, class Real, class Sink>
EXABRAGG_INLINE void add_patch(const Worker& worker, const WindowedPatch<Share, Real> patch,
                               Real* sums, Sink& sink) {
  const int count = patch.window.count();
  with_formula(patch.share, [&](const auto& share_at) {
    // Unrolled, it would have the groups take their odd and their even rounds apart.
    EXABRAGG_ROLLED
    for (int first = Blocks::member_of(worker, 0); first < count; first += Blocks::lanes) {
      PerLane<Real> photons;
      PerLane<int> places;
      each_lane([=, &photons, &places](int l) {
        const auto [fast, slow] = patch.window.pixel(first + l);
        photons[l] = patch.photons * share_at(static_cast<Real>(fast) + patch.first_x,
                                              static_cast<Real>(slow) + patch.first_y);
        places[l] = Blocks::place_within(fast, slow);
      });
      for (int l = 0; l < device::lanes_per_thread && (l == 0 || first + l < count); ++l) {
        sums[places[l]] += photons[l];
        sink.touch(device::LaneBits{1} << Blocks::block_of(places[l]));
        sink.add(places[l], photons[l]);
      }
    }
  });
}

/// Gives a bit for each of a row of patches that touches the square, among this thread's lanes.
template <class Real>
EXABRAGG_INLINE device::LaneBits own_touching(const Worker& worker, const ListedPatch<Real>* row,
                                              int count, Square square) {
  device::LaneBits own = 0;
  for (int l = 0; l < device::lanes_per_thread && worker.lane(l) < count; ++l) {
    own |= static_cast<device::LaneBits>(row[worker.lane(l)].touches(square)) << l;
  }
  return own;
}

/// Adds those of a row of patches that have a bit in `touching`. The lanes make them ready side by
/// side, and the groups then take them in turn.
template <class Share, class Real, class Sink>
EXABRAGG_INLINE void add_patches(const Worker& worker, const ListedPatch<Real>* row,
                                 device::LaneBits touching, Square square, Sink& sink) {
  using Ready = ReadyPatch<Share, Real>;
  auto& scratch = worker.scratch<SquareScratch<Real>>();
  static_assert(device::lanes * sizeof(Ready) <= sizeof(scratch.patches));
  auto* ready = reinterpret_cast<Ready*>(scratch.patches.data());
  worker.rank_among(touching, [&](int l, int rank) {
    new (ready + rank) Ready(ListedPatch<Real>(row[worker.lane(l)]), square);
  });
  worker.barrier();
  const int count = device::bit_count(touching);
  const int group = Blocks::group_of(worker);
  for (int first = 0; first < count; first += Blocks::groups) {
    if (first + group < count) {
      add_patch(worker, ready[first + group], scratch.sums[group].data(), sink);
    }
    worker.barrier(); // For the next patch, other lanes may have these pixels.
  }
}

template <class Real, class Sink>
EXABRAGG_INLINE bool shade_square_into(const Worker& worker, const List& list, Slice entries,
                                       Square square, Sink&& sink) {
  auto& scratch = worker.scratch<SquareScratch<Real>>();
  bool lit = false;
  const auto add_spot = [&](Slice patches, Sharpness sharpness, int entry) {
    for (int first = patches.first; first < patches.end(); first += device::lanes) {
      const ListedPatch<Real>* row = list.patches<Real>() + first;
      const device::LaneBits touching =
          worker.join_bits(own_touching(worker, row, patches.end() - first, square));
      if (touching == 0) {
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
      with_share<Real>(sharpness, [&](auto kind) {
        add_patches<typename decltype(kind)::type>(worker, row, touching, square, sink);
      });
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
