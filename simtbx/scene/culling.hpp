// Which reflections can reach a box of pixels, and at which k. Every test here errs towards yes, by
// more than its float32 rounding: it decides only what is looked at, never a term's value.
#pragma once

#include "simtbx/model/detector.hpp"
#include "simtbx/scene/exposed_panel.hpp"

namespace exabragg::scene {

using physics::Interval;

/// The vectors centre + a along_fast + b along_slow + c, with |a|, |b| <= 1 and |c| <= blur.
struct Footprint {
  Vec3f centre, along_fast, along_slow;
  float blur;

  /// From rays' directions to their deflections from a beam that spreads by `divergence`.
  [[nodiscard]] EXABRAGG_INLINE Footprint deflected(Vec3f beam, float divergence) const {
    return {centre - beam, along_fast, along_slow, blur + divergence};
  }

  /// Bounds on the lengths of these vectors. The lower one may be negative.
  [[nodiscard]] EXABRAGG_INLINE Interval lengths() const {
    using physics::root;
    const float length = root(norm2(centre));
    const float outwards =
        (std::fabs(dot(along_fast, centre)) + std::fabs(dot(along_slow, centre))) *
        physics::reciprocal(physics::greater(length, 1e-15F));
    const float sideways2 =
        norm2(along_fast) + norm2(along_slow) + 2 * std::fabs(dot(along_fast, along_slow));
    return {length - outwards - blur, root(physics::square(length + outwards) + sideways2) + blur};
  }

  /// How far these vectors stray from the centre, in Miller indices at k = 1, in any orientation.
  [[nodiscard]] EXABRAGG_INLINE Vec3f spread(const Lattice& lattice, const Cluster& cluster) const {
    return absolute(cluster.centre * along_fast) + absolute(cluster.centre * along_slow) +
           multiply_add(blur, lattice.edges_A,
                        cluster.deviation * (absolute(along_fast) + absolute(along_slow)));
  }
};

/// The directions to the points within `half` of `middle`, as (fast, slow, depth in mm).
EXABRAGG_INLINE Footprint footprint_of(const ExposedPanel& exposed, Vec3 middle, Vec3f half) {
  using physics::reciprocal, physics::root, physics::square;
  const Vec3f point = exposed.point(middle.x, middle.y, middle.z).as<float>();
  const float inverse_distance = reciprocal(root(norm2(point)));
  const Vec3f direction = inverse_distance * point;
  const Vec3f fast = half.x * inverse_distance * exposed.panel.fast_step_mm.as<float>();
  const Vec3f slow = half.y * inverse_distance * exposed.panel.slow_step_mm.as<float>();
  const Vec3f depth = half.z * inverse_distance * exposed.panel.normal.as<float>();
  const auto across = [&](Vec3f v) { return multiply_add(-dot(v, direction), direction, v); };
  // The panel's axes are perpendicular to within 0.01.
  const float size = root(1.02F * (norm2(fast) + norm2(slow) + norm2(depth)));
  if (size > 0.5F) {
    return {{}, {}, {}, 1.001F};
  }
  // The second derivative of r/|r| is at most 2/(√3 r²), which bounds Taylor's remainder.
  const float remainder = 0.58F * square(size * reciprocal(1 - size));
  constexpr float rounding = 3e-6F;
  return {direction, across(fast), across(slow), root(norm2(across(depth))) + remainder + rounding};
}

/// The directions to one sample point of every pixel in a box.
EXABRAGG_INLINE Footprint footprint_of(const ExposedPanel& exposed, const PixelBox& box,
                                       const SamplePoint& sample, Vec3f spread = {}) {
  const Vec3f half{0.5F * static_cast<float>(box.fast_end - 1 - box.fast_begin),
                   0.5F * static_cast<float>(box.slow_end - 1 - box.slow_begin), 0};
  return footprint_of(exposed,
                      Vec3{box.fast_begin + sample.fast + half.x,
                           box.slow_begin + sample.slow + half.y, sample.depth_mm},
                      half + spread);
}

/// The directions to every sample point of every pixel in a box.
EXABRAGG_INLINE Footprint footprint_of(const ExposedPanel& exposed, const PixelBox& box) {
  const Exposure& exposure = exposed.exposure;
  const double thickness = exposure.layers * exposure.layer_mm;
  const float lateral = exposure.oversample > 1 ? 0.5F : 0.0F;
  return footprint_of(exposed, box, {0.5, 0.5, thickness / 2 - exposure.lift_mm, 0},
                      {lateral, lateral, static_cast<float>((thickness - exposure.layer_mm) / 2)});
}

/// Bounds on h/k, the Miller indices that a footprint of deflections gives at k = 1.
struct IndexRange {
  Vec3f low, high;

  static EXABRAGG_INLINE IndexRange of(const Footprint& deflections, const Lattice& lattice,
                                       const Cluster& cluster) {
    const Vec3f middle = cluster.centre * deflections.centre;
    const Vec3f half =
        deflections.spread(lattice, cluster) + cluster.deviation * absolute(deflections.centre);
    return {middle - half, middle + half};
  }

  /// The part of `k` in which the range comes within `half_width` of `index` on all three axes.
  [[nodiscard]] EXABRAGG_INLINE Interval meets(Vec3f index, Vec3f half_width, Interval k) const {
    const auto require = [&](float factor, float bound) { // factor k <= bound
      const bool positive = factor > 1e-20F;
      const float limit =
          bound * physics::reciprocal(positive ? factor : physics::lesser(factor, -1e-20F));
      k.high = positive ? physics::lesser(k.high, limit) : k.high;
      k.low = positive ? k.low : physics::greater(k.low, limit);
    };
    require(low.x, half_width.x + index.x);
    require(low.y, half_width.y + index.y);
    require(low.z, half_width.z + index.z);
    require(-high.x, half_width.x - index.x);
    require(-high.y, half_width.y - index.y);
    require(-high.z, half_width.z - index.z);
    return k;
  }
};

/// What one kind of term asks of a reflection.
struct Demand {
  Support support;
  /// Spots need the reflection's own amplitude; halos, any within this many indices.
  int reach;
  bool own_amplitude;
};

/// The reflections that a footprint may meet in one bundle and cluster, as a box of Miller indices.
class Candidates {
public:
  /// A larger box is not worth searching: its pixels lie far apart for this cell.
  static constexpr int most = 1024;

  EXABRAGG_INLINE Candidates(const ExposedPanel& exposed, const Footprint& directions,
                             const Bundle& bundle, const Lattice& lattice, const Cluster& cluster,
                             const Demand& demand)
      : demand_(demand), k_{bundle.k_low, bundle.k_high} {
    const Footprint deflections = directions.deflected(bundle.direction, bundle.divergence);
    range_ = IndexRange::of(deflections, lattice, cluster);
    const MillerBox& listed = exposed.scene.amplitudes.box;
    const Vec3f half = demand.support.half_width;
    bound(range_.low.x, range_.high.x, half.x, listed.low.x, listed.high.x, first_.x, size_.x);
    bound(range_.low.y, range_.high.y, half.y, listed.low.y, listed.high.y, first_.y, size_.y);
    bound(range_.low.z, range_.high.z, half.z, listed.low.z, listed.high.z, first_.z, size_.z);
    if (count() > 0) {
      bound_lengths(deflections, lattice, static_cast<float>(exposed.exposure.q_max));
    }
  }

  [[nodiscard]] EXABRAGG_INLINE int count() const { return size_.x * size_.y * size_.z; }

  /// In lexical order, so that a pixel meets its reflections in the same order in any box.
  [[nodiscard]] EXABRAGG_INLINE Miller index(int i) const {
    return i < few ? index_among_few(i)
                   : index_by(i, [](int above, int below) { return above / below; });
  }

  /// Integer division is slow on a GPU and does not vectorise, and float32 does small ones exactly.
  static constexpr int few = 1 << 20;
  [[nodiscard]] EXABRAGG_INLINE Miller index_among_few(int i) const {
    return index_by(i, [](int above, int below) {
      return static_cast<int>((static_cast<float>(above) + 0.5F) *
                              physics::reciprocal(static_cast<float>(below)));
    });
  }

  [[nodiscard]] EXABRAGG_INLINE bool may_be_met(const Scene& scene, const Lattice& lattice,
                                                int i) const {
    const Miller candidate = index(i);
    const float length2 = norm2(lattice.coarse_reciprocal_cell * candidate.as<float>());
    return length2 >= lengths2_.low && length2 <= lengths2_.high &&
           !range_.meets(candidate.as<float>(), demand_.support.half_width, k_).empty() &&
           (!demand_.own_amplitude || scene.amplitudes.row(candidate) >= 0);
  }

private:
  template <class Quotient>
  [[nodiscard]] EXABRAGG_INLINE Miller index_by(int i, Quotient quotient) const {
    const int column = quotient(i, size_.z);
    const int sheet = quotient(column, size_.y);
    return first_ + Miller{sheet, column - sheet * size_.y, i - column * size_.z};
  }

  EXABRAGG_INLINE void bound(float low, float high, float half_width, int listed_low,
                             int listed_high, int& first, int& size) const {
    using physics::greater, physics::lesser;
    const float from = greater(std::ceil(lesser(k_.low * low, k_.high * low) - half_width),
                               static_cast<float>(listed_low - demand_.reach));
    const float to = lesser(std::floor(greater(k_.low * high, k_.high * high) + half_width),
                            static_cast<float>(listed_high + demand_.reach));
    first = static_cast<int>(lesser(from, to));
    size = static_cast<int>(greater(to - from + 1, 0.0F));
  }

  /// No rotation changes the length of a scattering vector, so this test stays sharp however wide
  /// the mosaic is.
  EXABRAGG_INLINE void bound_lengths(const Footprint& deflections, const Lattice& lattice,
                                     float q_max) {
    using physics::greater, physics::lesser, physics::square;
    const auto [least, greatest] = deflections.lengths();
    const float radius = demand_.support.radius;
    const float shortest = k_.low * least * (1 - lattice.distortion) - radius;
    const float longest = lesser(k_.high * greatest, q_max) * (1 + lattice.distortion) + radius;
    lengths2_ = {square(greater(shortest, 0.0F)), square(longest)};
  }

  Demand demand_;
  Interval k_;
  IndexRange range_{};
  Miller first_{}, size_{};
  Interval lengths2_{};
};

/// Calls visit(lattice, bundle, cluster) for the lattices that have `Terms`, until it returns true.
template <class Terms, class Visit>
EXABRAGG_INLINE bool any_group(const ExposedPanel& exposed, const Visit& visit) {
  const Exposure& exposure = exposed.exposure;
  for (int l = exposure.lattices.first; l < exposure.lattices.end(); ++l) {
    const Lattice& lattice = exposed.scene.lattices[l];
    if (!Terms::apply_to(lattice)) {
      continue;
    }
    for (int b = exposure.bundles.first; b < exposure.bundles.end(); ++b) {
      for (int c = lattice.clusters.first; c < lattice.clusters.end(); ++c) {
        if (visit(lattice, exposed.scene.bundles[b], exposed.scene.clusters[c])) {
          return true;
        }
      }
    }
  }
  return false;
}

/// False only if no term of the kind `Terms` reaches any pixel of the box.
template <class Terms>
EXABRAGG_INLINE bool may_be_lit(const ExposedPanel& exposed, const PixelBox& box) {
  const Footprint directions = footprint_of(exposed, box);
  return any_group<Terms>(
      exposed, [&](const Lattice& lattice, const Bundle& bundle, const Cluster& cluster) {
        const Candidates candidates(exposed, directions, bundle, lattice, cluster,
                                    Terms::demand(lattice));
        bool found = candidates.count() > Candidates::most;
        for (int i = 0; i < candidates.count() && !found; ++i) {
          found = candidates.may_be_met(exposed.scene, lattice, i);
        }
        return found;
      });
}

} // namespace exabragg::scene
