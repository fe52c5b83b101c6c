// Which reflections of the continuous method reach a square, and at which k.
#pragma once

#include "simtbx/scene/culling.hpp"
#include "simtbx/spots/square.hpp"

namespace exabragg::spots {

/// A Gaussian is followed out to this many deviations, where it has fallen to 4e-6.
inline constexpr float reach_in_deviations = 5;

/// The reflections that one square can see of one lattice.
class Reach {
public:
  EXABRAGG_INLINE Reach(const ExposedPanel& exposed, const Square& square, const Lattice& lattice)
      : exposed_(exposed), lattice_(lattice), blur_(exposed.scene.blurs[lattice.blur]) {
    const Continuum& continuum = exposed.exposure.continuum;
    constexpr float half = 0.5F * Square::side;
    const Vec3 middle{square.fast + double{half}, square.slow + double{half},
                      0.5 * continuum.thickness_mm};
    directions_ = footprint_of(exposed, middle, {half, half, static_cast<float>(middle.z)});
    const float per_distance = physics::reciprocal(
        physics::root(static_cast<float>(norm2(exposed.point(middle.x, middle.y, 0)))));
    directions_.blur +=
        reach_in_deviations * physics::root(physics::square(continuum.widest_divergence) +
                                            physics::square(blur_.widest_source_mm * per_distance));
  }

  /// Calls visit(candidates, bundle, cluster) for each group that has candidates, until it gives
  /// true.
  template <class Visit> [[nodiscard]] EXABRAGG_INLINE bool any_group(const Visit& visit) const {
    const Scene& scene = exposed_.scene;
    const Exposure& exposure = exposed_.exposure;
    const float radius = reach_in_deviations * blur_.widest_domain;
    const float wobble = reach_in_deviations * blur_.widest_mosaic +
                         0.5F * static_cast<float>(exposure.continuum.step);
    for (int b = exposure.bundles.first; b < exposure.bundles.end(); ++b) {
      const Bundle& bundle = scene.bundles[b];
      const float longest =
          bundle.k_high * directions_.deflected(bundle.direction, bundle.divergence).lengths().high;
      const Demand demand{{(radius + wobble * longest) * lattice_.edges_A, radius}, 0, true};
      for (int c = lattice_.clusters.first; c < lattice_.clusters.end(); ++c) {
        const Candidates candidates(exposed_, directions_, bundle, lattice_, scene.clusters[c],
                                    demand);
        if (candidates.count() > 0 && visit(candidates, bundle, scene.clusters[c])) {
          return true;
        }
      }
    }
    return false;
  }

  /// What the test of a reflection needs to know of one band and one orientation.
  struct Pair {
    int lattice, band, orientation;
    Mat3f reciprocal_cell; ///< It is turned to the orientation.
    Footprint deflections;
    Vec3f beam;
    Interval k, lengths;
    float size; ///< No deflection is further than this from the middle one.
  };

  [[nodiscard]] EXABRAGG_INLINE Pair pair_of(int band_number, int orientation) const {
    const Scene& scene = exposed_.scene;
    const Band& band = scene.bands[band_number];
    const Vec3f beam = scene.pencils[band.pencil].direction.as<float>();
    const Footprint deflections = directions_.deflected(beam, 0);
    const float sideways2 = norm2(deflections.along_fast) + norm2(deflections.along_slow) +
                            2 * std::fabs(dot(deflections.along_fast, deflections.along_slow));
    return {
        static_cast<int>(&lattice_ - scene.lattices.data()),
        band_number,
        orientation,
        inverse(scene.orientations[orientation].as<float>()),
        deflections,
        beam,
        {physics::greater(band.k_low - band.widest, 0.25F * band.k_low), band.k_high + band.widest},
        deflections.lengths(),
        physics::root(sideways2) + deflections.blur};
  }

  /// The k at which a reflection reaches the square, with `spread` times the lattice's mosaic.
  [[nodiscard]] EXABRAGG_INLINE Interval wavenumbers(const Pair& pair, Miller index,
                                                     float spread) const {
    using physics::greater, physics::lesser, physics::reciprocal, physics::root, physics::square;
    const Continuum& continuum = exposed_.exposure.continuum;
    const Vec3f g = pair.reciprocal_cell * index.as<float>();
    const float length2 = norm2(g);
    const float length = root(length2);
    const float radius = reach_in_deviations * blur_.widest_domain + lattice_.distortion * length;
    const float turned = length * reach_in_deviations * spread * blur_.widest_mosaic;
    const float stray =
        root(square(radius) + square(turned)) + 0.5F * length * static_cast<float>(continuum.step);
    // No rotation changes the length of g.
    Interval k{
        greater(pair.k.low, (length - radius) * reciprocal(pair.lengths.high)),
        lesser(pair.k.high, (length + radius) * reciprocal(greater(pair.lengths.low, 1e-9F)))};
    // Ewald's sphere comes within a distance E of g where |g² + 2 k i·g| <= 2 k E + E².
    const float excess = stray + length * reach_in_deviations * continuum.widest_divergence;
    const float against = -dot(pair.beam, g);
    k.low = greater(k.low, 0.5F * (length2 - square(excess)) *
                               reciprocal(greater(against + excess, 1e-12F)));
    k.high = lesser(k.high, 0.5F * (length2 + square(excess)) *
                                reciprocal(greater(against - excess, 1e-12F)));
    const Vec3f centre = pair.deflections.centre;
    const float nearest =
        lesser(greater(dot(g, centre) * reciprocal(norm2(centre) + 1e-20F), k.low), k.high);
    const bool near =
        norm2(multiply_add(-nearest, centre, g)) <= square(stray + k.high * pair.size);
    return near ? k : Interval{1, 0};
  }

  /// Whether the reflection has an amplitude and is within the limit of resolution.
  [[nodiscard]] EXABRAGG_INLINE bool is_wanted(Miller index) const {
    return exposed_.scene.amplitudes.row(index) >= 0 &&
           norm2(lattice_.reciprocal_cell * index.as<double>()) <=
               physics::square(exposed_.exposure.q_max);
  }

private:
  const ExposedPanel& exposed_;
  const Lattice& lattice_;
  const Blur& blur_;
  Footprint directions_;
};

/// Calls visit(reach, candidates, pair) for each lattice, band and orientation whose reflections
/// may reach a square, until it gives true. any(count, test) says whether test(i) holds for any i
/// below count.
template <class Any, class Visit>
EXABRAGG_INLINE bool any_pair(const ExposedPanel& exposed, const Square& square, const Any& any,
                              const Visit& visit) {
  const Scene& scene = exposed.scene;
  for (int l = exposed.exposure.lattices.first; l < exposed.exposure.lattices.end(); ++l) {
    const Lattice& lattice = scene.lattices[l];
    if (!lattice.continuous()) {
      continue;
    }
    const Reach reach(exposed, square, lattice);
    const auto visit_group = [&](const Candidates& candidates, const Bundle& bundle,
                                 const Cluster& cluster) {
      if (bundle.bands.count * cluster.orientations.count > 2 &&
          !any(candidates.count(),
               [&](int i) { return candidates.may_be_met(scene, lattice, i); })) {
        return false;
      }
      for (int b = bundle.bands.first; b < bundle.bands.end(); ++b) {
        for (int o = cluster.orientations.first; o < cluster.orientations.end(); ++o) {
          if (visit(reach, candidates, reach.pair_of(b, o))) {
            return true;
          }
        }
      }
      return false;
    };
    if (reach.any_group(visit_group)) {
      return true;
    }
  }
  return false;
}

/// Whether a candidate reaches the square with the whole of its lattice's mosaic.
EXABRAGG_INLINE bool reaches(const Reach& reach, const Reach::Pair& pair, Miller index) {
  return !reach.wavenumbers(pair, index, 1).empty() && reach.is_wanted(index);
}

/// False only if no reflection reaches any square that a box has pixels in.
EXABRAGG_INLINE bool is_reached(const ExposedPanel& exposed, const PixelBox& box) {
  constexpr int widest = 4 * Square::side; // A larger box is not worth testing.
  if (box.fast_end - box.fast_begin > widest || box.slow_end - box.slow_begin > widest) {
    return true;
  }
  const auto any = [](int count, const auto& test) {
    bool found = false;
    for (int i = 0; i < count && !found; ++i) {
      found = test(i);
    }
    return found;
  };
  const auto any_reaches = [&](const Reach& reach, const Candidates& candidates,
                               const Reach::Pair& pair) {
    return any(candidates.count(),
               [&](int i) { return reaches(reach, pair, candidates.index(i)); });
  };
  for (int slow = box.slow_begin & -Square::side; slow < box.slow_end; slow += Square::side) {
    for (int fast = box.fast_begin & -Square::side; fast < box.fast_end; fast += Square::side) {
      if (any_pair(exposed, Square{0, 0, fast, slow}, any, any_reaches)) {
        return true;
      }
    }
  }
  return false;
}

} // namespace exabragg::spots
