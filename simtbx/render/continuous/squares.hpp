// How a worker holds a square's pixels, and which squares a policy's packets lie in.
#pragma once

#include "policies/memory_policy.hpp"
#include "simtbx/render/packet.hpp"
#include "simtbx/spots/list.hpp"

namespace exabragg::render {

using namespace spots;

/// Most patches have fewer pixels than a GPU's worker has lanes. So its lanes form groups, each of
/// which takes a patch of its own. A square is cut into blocks, with one pixel for each lane of a
/// group.
struct Blocks {
  static constexpr int lanes = device::lanes_per_thread > 16 ? device::lanes_per_thread : 16;
  static constexpr int groups = device::lanes / lanes;
  static constexpr int count = Square::pixels / lanes;
  /// Whether one thread holds a group, so that a block is quicker to reach than scattered pixels.
  static constexpr bool in_vectors = device::lanes_per_thread == lanes;
  static constexpr int width = in_vectors ? (lanes == 16 ? 4 : 8) : 1;
  static constexpr int height = lanes / width;
  static constexpr int across = Square::side / width;

  static EXABRAGG_INLINE int group_of(const Worker& worker) { return worker.lane(0) / lanes; }
  /// The place in its group of this thread's lane `l`.
  static EXABRAGG_INLINE int member_of(const Worker& worker, int l) {
    return (worker.lane(0) & (lanes - 1)) + l;
  }

  /// Pixels are kept block by block. The square's own pixel (x, y) has this place.
  static EXABRAGG_INLINE int place_within(unsigned x, unsigned y) {
    if constexpr (height == Square::side && width == 1) {
      return static_cast<int>(x * lanes + y);
    }
    const unsigned block = y / height * across + x / width;
    return static_cast<int>(block * lanes + y % height * width + x % width);
  }
  static EXABRAGG_INLINE unsigned block_of(unsigned place) { return place / lanes; }
  /// Any pixel of a panel has this place in its square.
  static EXABRAGG_INLINE int place_of(int fast, int slow) {
    return place_within(static_cast<unsigned>(fast) % Square::side,
                        static_cast<unsigned>(slow) % Square::side);
  }

  /// The middle of a block, in pixels from the square's corner.
  static EXABRAGG_INLINE float block_x(unsigned block) {
    return static_cast<float>(static_cast<int>(block % across * width)) + 0.5F * width;
  }
  static EXABRAGG_INLINE float block_y(unsigned block) {
    return static_cast<float>(static_cast<int>(block / across * height)) + 0.5F * height;
  }
  /// The centre of a member's pixel, from the middle of its block.
  static EXABRAGG_INLINE float member_x(unsigned member) {
    return static_cast<float>(static_cast<int>(member % width)) - 0.5F * (width - 1);
  }
  static EXABRAGG_INLINE float member_y(unsigned member) {
    return static_cast<float>(static_cast<int>(member / width)) - 0.5F * (height - 1);
  }
};

/// A patch with all that the pixels of its Window need. One lane makes it for a whole group.
template <class Share, class Real> struct alignas(16) WindowedPatch {
  EXABRAGG_INLINE WindowedPatch(const ListedPatch<Real>& listed, Square square)
      : WindowedPatch(listed.placed_in(square)) {}

  Window window;
  Share share;
  Real first_x, first_y; ///< The square's first pixel, from the patch's centre.
  Real photons;

private:
  EXABRAGG_INLINE explicit WindowedPatch(const PlacedPatch<Real>& patch)
      : window(patch), share(patch.shape), first_x(Real(0.5) - patch.x),
        first_y(Real(0.5) - patch.y), photons(patch.photons) {}
};

/// A patch with the blocks that it touches. A CPU finds those of a whole row before it shades any,
/// and so learns sooner where its loops end.
template <class Share, class Real> struct BlockedPatch : PlacedPatch<Real> {
  EXABRAGG_INLINE BlockedPatch(const ListedPatch<Real>& listed, Square square)
      : PlacedPatch<Real>(listed.placed_in(square)), share(listed.shape), blocks(touched(*this)) {}

  Share share;
  device::LaneBits blocks;

private:
  static EXABRAGG_INLINE device::LaneBits touched(const PlacedPatch<Real> patch) {
    constexpr float half = 0.5F * (Blocks::width - 1);
    return device::bits_in_thread([&](int block) {
      return static_cast<int>(block < Blocks::count) &
             static_cast<int>(patch.touches(Blocks::block_x(block), Blocks::block_y(block), half));
    });
  }
};

/// Whether a patch counts in just its outline, and is shaded by blocks. Otherwise it counts in its
/// whole Window. A wide patch's shares are so cheap that a CPU does best with blocks.
template <class Share> inline constexpr bool goes_by_blocks = Blocks::in_vectors;
template <class Real> inline constexpr bool goes_by_blocks<physics::SharpShare<Real>> = false;

template <class Share, class Real>
using ReadyPatch = std::conditional_t<goes_by_blocks<Share>, BlockedPatch<Share, Real>,
                                      WindowedPatch<Share, Real>>;

/// What shading needs to know of an entry's spot.
struct SpotPatches {
  Slice patches;
  Sharpness sharpness;
};
using EntryRow = std::array<SpotPatches, device::lanes>;

/// What a worker's threads share while they shade a square.
template <class Real> struct SquareScratch : device::Scratch {
  EntryRow entries;
  /// Room for a row of any one kind of ReadyPatch.
  alignas(16) std::array<
      std::byte, device::lanes * sizeof(ReadyPatch<physics::WideShare<3, Real>, Real>)> patches;
  /// Each group has its own, in the order of Blocks::place_of(). The groups are mostly at the same
  /// pixels, so a gap puts those in different banks of a GPU's memory.
  alignas(64) std::array<std::array<Real, Square::pixels + 8>, Blocks::groups> sums;
};

/// The square that holds a whole box, or no square.
EXABRAGG_INLINE Square only_square_of(const PixelBox& box) {
  const Square first = Square::holding(box.fast_begin, box.slow_begin);
  return first.is(Square::holding(box.fast_end - 1, box.slow_end - 1)) ? first : Square{};
}

/// Calls visit(square, inside) for each square that a packet has pixels in. `inside` is 1 for the
/// lanes that hold those pixels, and 0 for the others. `only` is only_square_of() the tile's box.
template <class Visit>
EXABRAGG_INLINE void for_each_square(const Worker& worker, const Packet& packet, Square only,
                                     const Visit& visit) {
  constexpr int none = 1 << 30;
  const bool several = only.is({});
  PerLane<int> inside;
  PerLane<int> row;
  each_lane([&](int l) {
    inside[l] = static_cast<int>(worker.lane(l) < packet.count);
    row[l] = inside[l] != 0 ? packet.slow[l] & -Square::side : none;
  });
  Square square = only;
  do {
    if (several) {
      const int slow = worker.least([&](int l) { return row[l]; });
      if (slow == none) {
        return;
      }
      const int fast = worker.least(
          [&](int l) { return row[l] == slow ? packet.fast[l] & -Square::side : none; });
      each_lane([&](int l) {
        inside[l] = static_cast<int>(row[l] == slow) &
                    static_cast<int>((packet.fast[l] & -Square::side) == fast);
        row[l] = inside[l] != 0 ? none : row[l];
      });
      square = Square::holding(fast, slow);
    }
    visit(square, inside);
  } while (several);
}

/// Dims the values of the lanes whose pixels have their centres behind the beamstop.
template <class Real>
EXABRAGG_INLINE void hide_shadowed(const Worker& worker, const ExposedPanel& exposed,
                                   const Packet& packet, PerLane<Real>& values) {
  const physics::Shadow& stop = exposed.exposure.shadow;
  if (stop.exists() && worker.any([&](int l) { return values[l] != 0; })) {
    VectorPerLane<double> points;
    const double depth_mm = 0.5 * exposed.exposure.layer_mm;
    each_lane([&](int l) {
      points.set(l, exposed.point(packet.fast[l] + 0.5, packet.slow[l] + 0.5, depth_mm));
    });
    shade<device::lanes_per_thread>(stop, points, values);
  }
}

/// Calls visit(spot's patches, its sharpness, entry) for each of a tile's `entries` that is the
/// square's. `row` is shared by the worker's threads, which all call this together.
template <class Visit>
EXABRAGG_INLINE void for_each_entry(const Worker& worker, const List& list, Slice entries,
                                    Square square, EntryRow& row, const Visit& visit) {
  for (int first = entries.first; first < entries.end(); first += device::lanes) {
    const int count = physics::lesser(entries.end() - first, +device::lanes);
    // A GPU's lanes wait for their spots side by side.
    worker.share(count, [&](int i) {
      row[i] = {};
      if (const Entry& entry = list.entries[first + i]; entry.square.is(square)) {
        const Spot& spot = list.spot_of(entry);
        row[i] = {spot.patches, spot.sharpness};
      }
    });
    for (int i = 0; i < count; ++i) {
      if (const SpotPatches spot = row[i]; spot.patches.count > 0) {
        visit(spot.patches, spot.sharpness, first + i);
      }
    }
  }
}

} // namespace exabragg::render
