// Which reflections of the continuous method meet Ewald's sphere, at which k, and which of them may
// reach a square.
#pragma once

#include "simtbx/device/lanes.hpp"
#include "simtbx/scene/culling.hpp"
#include "simtbx/spots/division.hpp"

namespace exabragg::spots {

/// The spheres of one band, and a lattice in one orientation.
class Sphere {
public:
  EXABRAGG_INLINE Sphere(const ExposedPanel& exposed, const Lattice& lattice, int band_number,
                         int orientation)
      : reciprocal_cell_(inverse(exposed.scene.orientations[orientation].as<float>())),
        distortion_(lattice.distortion) {
    const Band& band = exposed.scene.bands[band_number];
    const Blur& blur = exposed.scene.blurs[lattice.blur];
    const Continuum& continuum = exposed.exposure.continuum;
    beam_ = exposed.scene.pencils[band.pencil].direction.as<float>();
    k_ = {physics::greater(band.k_low - band.widest, 0.25F * band.k_low),
          band.k_high + band.widest};
    domain_ = reach_in_deviations * blur.widest_domain;
    mosaic_ = reach_in_deviations * blur.widest_mosaic;
    divergence_ = reach_in_deviations * continuum.widest_divergence;
    half_step_ = 0.5F * static_cast<float>(continuum.step);
  }

  /// Lengths are in 1/Å.
  struct Meeting {
    Vec3f g;
    float length;
    float radius; ///< Of the reflection, without any turn.
    float stray;  ///< The same with the mosaic and the scan's step.
    Interval k;
  };

  /// For a reflection with `spread` times the lattice's mosaic.
  [[nodiscard]] EXABRAGG_INLINE Meeting meeting(Miller index, float spread) const {
    using physics::greater, physics::lesser, physics::reciprocal, physics::root, physics::square;
    const Vec3f g = reciprocal_cell_ * index.as<float>();
    const float length2 = norm2(g);
    const float length = root(length2);
    const float radius = domain_ + distortion_ * length;
    const float stray =
        root(square(radius) + square(length * spread * mosaic_)) + length * half_step_;
    // Ewald's sphere comes within a distance E of g where |g² + 2 k i·g| <= 2 k E + E².
    const float excess = stray + length * divergence_;
    const float against = -dot(beam_, g);
    return {g,
            length,
            radius,
            stray,
            {greater(k_.low, 0.5F * (length2 - square(excess)) *
                                 reciprocal(greater(against + excess, 1e-12F))),
             lesser(k_.high, 0.5F * (length2 + square(excess)) *
                                 reciprocal(greater(against - excess, 1e-12F)))}};
  }

  [[nodiscard]] EXABRAGG_INLINE Vec3f beam() const { return beam_; }

private:
  Mat3f reciprocal_cell_; ///< Turned to the orientation.
  Vec3f beam_{};
  Interval k_{};
  float distortion_, domain_ = 0, mosaic_ = 0, divergence_ = 0, half_step_ = 0;
};

/// The reflections that one square can see of one lattice.
class Reach {
public:
  EXABRAGG_INLINE Reach(const ExposedPanel& exposed, Square square, const Lattice& lattice)
      : exposed_(exposed), lattice_(lattice), blur_(exposed.scene.blurs[lattice.blur]) {
    const Continuum& continuum = exposed.exposure.continuum;
    constexpr float half = 0.5F * Square::side;
    const Vec3 middle{square.fast() + double{half}, square.slow() + double{half},
                      0.5 * continuum.thickness_mm};
    directions_ = footprint_of(exposed, middle, {half, half, static_cast<float>(middle.z)});
    const float per_distance = physics::reciprocal(
        physics::root(static_cast<float>(norm2(exposed.point(middle.x, middle.y, 0)))));
    directions_.blur += reach_in_deviations *
                            physics::root(physics::square(continuum.widest_divergence) +
                                          physics::square(blur_.widest_source_mm * per_distance)) +
                        blur_.sample_reach_mm * per_distance;
  }

  /// Calls visit(candidates, bundle, cluster) for each group that has candidates.
  template <class Visit> EXABRAGG_INLINE void for_each_group(const Visit& visit) const {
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
        // All of a GPU's threads queue for the flag, so they read it seldom.
        if ((b + c) % 64 == 63 ? scene.is_stopped() : scene.stopped_on_cpu()) {
          return;
        }
        const Candidates candidates(exposed_, directions_, bundle, lattice_, scene.clusters[c],
                                    demand);
        if (candidates.count() > 0) {
          visit(candidates, bundle, scene.clusters[c]);
        }
      }
    }
  }

  /// What the test of a reflection needs to know of one band and one orientation.
  struct Pair {
    int lattice, band, orientation;
    Sphere sphere;
    Vec3f deflection; ///< Of the ray to the square's middle.
    float size;       ///< No other deflection is further from it.
    Interval lengths;

    /// Whether a reflection may reach the square, with `spread` times the lattice's mosaic.
    [[nodiscard]] EXABRAGG_INLINE bool reaches(Miller index, float spread) const {
      using physics::greater, physics::lesser, physics::reciprocal, physics::square;
      const Sphere::Meeting met = sphere.meeting(index, spread);
      // No rotation changes the length of g.
      const Interval k{
          greater(met.k.low, (met.length - met.radius) * reciprocal(lengths.high)),
          lesser(met.k.high, (met.length + met.radius) * reciprocal(greater(lengths.low, 1e-9F)))};
      const float nearest = lesser(
          greater(dot(met.g, deflection) * reciprocal(norm2(deflection) + 1e-20F), k.low), k.high);
      const float miss2 = norm2(multiply_add(-nearest, deflection, met.g));
      // Without a short cut, it vectorises.
      return (static_cast<int>(k.low <= k.high) &
              static_cast<int>(miss2 <= square(met.stray + k.high * size))) != 0;
    }
  };

  [[nodiscard]] EXABRAGG_INLINE Pair pair_of(int band, int orientation) const {
    const Sphere sphere(exposed_, lattice_, band, orientation);
    const Footprint deflections = directions_.deflected(sphere.beam(), 0);
    const float sideways2 = norm2(deflections.along_fast) + norm2(deflections.along_slow) +
                            2 * std::fabs(dot(deflections.along_fast, deflections.along_slow));
    return {static_cast<int>(&lattice_ - exposed_.scene.lattices.data()),
            band,
            orientation,
            sphere,
            deflections.centre,
            physics::root(sideways2) + deflections.blur,
            deflections.lengths()};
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

/// Calls visit(index) for the candidates that may reach a pair's square. They are tested in runs,
/// which keeps a GPU's threads together and fills a CPU's vectors.
template <class Visit>
EXABRAGG_INLINE void for_each_passing(const Candidates& candidates, const Reach::Pair& pair,
                                      const Visit& visit) {
  constexpr int run = 64;
  const int count = candidates.count();
  const bool in_vectors = count > 2 && count < Candidates::few - run;
  for (int first = 0; first < count; first += run) {
    const int length = physics::lesser(count - first, +run);
    std::uint64_t passed = 0;
    if (device::lanes_per_thread > 1 && in_vectors) {
      for (int i = 0; i < length; i += device::lanes_per_thread) {
        const std::uint64_t bits = device::bits_in_thread([candidates, pair, first, i](int l) {
          return pair.reaches(candidates.index_among_few(first + i + l), 1);
        });
        passed |= bits << i;
      }
      passed &= ~std::uint64_t{0} >> (run - length);
    } else {
      for (int i = 0; i < length; ++i) {
        passed |= std::uint64_t{pair.reaches(candidates.index(first + i), 1)} << i;
      }
    }
    for (; passed != 0; passed &= passed - 1) {
      visit(candidates.index(first + device::lowest_bit(passed)));
    }
  }
}

/// Calls visit(pair, index, part of the mosaic) for each spot of a group that may reach a square.
template <class Visit>
EXABRAGG_INLINE void for_each_of_group(const Reach& reach, const Blur& blur,
                                       const Candidates& candidates, Slice bands,
                                       Slice orientations, const Visit& visit) {
  for (int b = bands.first; b < bands.end(); ++b) {
    for (int o = orientations.first; o < orientations.end(); ++o) {
      const Reach::Pair pair = reach.pair_of(b, o);
      for_each_passing(candidates, pair, [&](Miller index) {
        const int parts = reach.is_wanted(index) ? blur.part_count : 0;
        for (int part = 0; part < parts; ++part) {
          if (parts == 1 || pair.reaches(index, static_cast<float>(blur.parts[part].spread))) {
            visit(pair, index, part);
          }
        }
      });
    }
  }
}

/// The same for all of a shot's spots.
template <class Visit>
EXABRAGG_INLINE void for_each_reaching(const ExposedPanel& exposed, Square square,
                                       const Visit& visit) {
  const Scene& scene = exposed.scene;
  for (int l = exposed.exposure.lattices.first; l < exposed.exposure.lattices.end(); ++l) {
    const Lattice& lattice = scene.lattices[l];
    if (!lattice.continuous()) {
      continue;
    }
    const Reach reach(exposed, square, lattice);
    reach.for_each_group(
        [&](const Candidates& candidates, const Bundle& bundle, const Cluster& cluster) {
          bool met = bundle.bands.count * cluster.orientations.count <= 2;
          for (int i = 0; i < candidates.count() && !met; ++i) {
            met = candidates.may_be_met(scene, lattice, i);
          }
          if (met) {
            for_each_of_group(reach, scene.blurs[lattice.blur], candidates, bundle.bands,
                              cluster.orientations, visit);
          }
        });
  }
}

} // namespace exabragg::spots
