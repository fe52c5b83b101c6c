// The adjoint of the continuous method's spots. It meets the patches that the image has. The pixels
// give the loss's slopes by each patch's mass, centre and covariance, and the patch is then made
// again in dual numbers, whose lanes stand for what a fit may vary.
#include "simtbx/fit/adjoint_kernel.hpp"
#include "simtbx/fit/dual.hpp"
#include "simtbx/fit/patch_slopes.hpp"
#include "simtbx/spots/landings.hpp"

namespace exabragg::fit {
namespace {

using namespace render;

/// These are the lanes of the derivatives.
enum Variable : std::uint8_t {
  by_g = 0,      ///< It has three lanes.
  by_domain = 3, ///< It has nine lanes, row by row.
  by_spreading = 12,
  by_k_mean = 13,
  by_k_variance = 14,
  variables = 15
};
static_assert(variables <= device::lanes);

class AdjointIntegratedSpots {
public:
  using Image = IntegratedSpots<float>;
  static constexpr const char* label = "exabragg::integrated adjoint";
  static constexpr bool culled = true;
  static constexpr bool costly = false;
  static constexpr int registers = 255;

  struct Scratch : DivisionScratch {
    std::array<bool, device::lanes>
        counts; ///< A row's landing has a patch on a pixel with a slope.
    std::array<float, Square::pixels> slopes;
  };

  static EXABRAGG_INLINE bool may_reach(const ExposedPanel& exposed, const PixelBox& box) {
    return Image::may_reach(exposed, box);
  }

  EXABRAGG_INLINE explicit AdjointIntegratedSpots(Worker& worker) : worker_(worker) {}

  /// Collects slopes for as long as packets lie in one square.
  EXABRAGG_INLINE void add(const ExposedPanel& exposed, const Packet& packet,
                           const PerLane<float>& slopes, const AdjointSums& sums) {
    const PerLane<float> open = unshadowed(exposed, packet);
    for_each_square(worker_, exposed, packet,
                    [&](const Square& square, const PerLane<int>& inside) {
                      if (!square.is(held_)) {
                        finish(exposed.scene, {sums});
                        held_ = square;
                        worker_.share(Square::pixels, [&](int i) { scratch().slopes[i] = 0; });
                      }
                      for (int l = 0; l < device::lanes_per_thread; ++l) {
                        if (inside[l] != 0) { // A pixel may be listed twice.
                          Kokkos::atomic_add(
                              &scratch().slopes[Square::place_of(packet.fast[l], packet.slow[l])],
                              open[l] * slopes[l]);
                        }
                      }
                    });
  }

  /// Hands in the sums of the square whose slopes are held.
  EXABRAGG_CALLED void finish(const Scene& scene, const Adjoint& target) {
    if (held_.panel < 0) {
      return;
    }
    worker_.barrier();
    std::uint32_t sloping = 0;
    for (int block = 0; block < Square::blocks; ++block) {
      const bool any = worker_.any([&](int l) { return slope_at(block, l) != 0; });
      sloping |= static_cast<std::uint32_t>(any) << block;
    }
    const ExposedPanel exposed{scene, scene.exposures[held_.shot], scene.panels[held_.panel]};
    for_each_landing_row(worker_, exposed, held_,
                         [&](const LandingRow& row, const PerLane<Landed>& landed) {
                           add_row(exposed, row, landed, sloping, target.sums);
                         });
  }

private:
  struct SpotSums {
    double total;           ///< This is Σ T.
    PerLane<double> slopes; ///< This is Σ dT, by each lane's Variable.
  };

  [[nodiscard]] EXABRAGG_INLINE Scratch& scratch() const { return worker_.scratch<Scratch>(); }
  [[nodiscard]] EXABRAGG_INLINE float slope_at(int block, int l) const {
    return scratch().slopes[block * device::lanes + worker_.lane(l)];
  }

  /// `value`, as the variable of one lane. The lane of the spreading has the slope `spreading`.
  [[nodiscard]] EXABRAGG_INLINE Dual varied(double value, int variable,
                                            double spreading = 0) const {
    Dual::Slopes slopes;
    each_lane([&](int l) {
      const int lane = worker_.lane(l);
      slopes[l] = lane == by_spreading ? spreading : (lane == variable ? 1 : 0);
    });
    return Dual(value, slopes);
  }

  [[nodiscard]] EXABRAGG_INLINE physics::Reflection<Dual>
  varied_reflection(const ExposedPanel& exposed, const Division& division) const {
    const Pairing& pairing = scratch().pairing;
    const Lattice& lattice = exposed.scene.lattices[pairing.lattice];
    const Continuum& continuum = exposed.exposure.continuum;
    // A wider mosaic also turns each listed domain further about its own axis.
    const int step = (pairing.orientation - lattice.orientations.first) /
                     exposed.scene.blurs[lattice.blur].rotations;
    const double angle = continuum.first_angle + step * continuum.stride;
    const Vec3 further = turn_of(rotation(continuum.axis, -angle) * pairing.setting.turn);
    const auto varied_vector = [&](Vec3 v, int first) {
      const Vec3 moved = cross(further, v);
      return Vector<Dual>{varied(v.x, first, moved.x), varied(v.y, first + 1, moved.y),
                          varied(v.z, first + 2, moved.z)};
    };
    const auto [g, domain, spread] = division.reflection(pairing);
    return {varied_vector(g, by_g),
            {varied_vector(domain.x, by_domain), varied_vector(domain.y, by_domain + 3),
             varied_vector(domain.z, by_domain + 6)},
            varied(spread, by_spreading, spread)};
  }

  /// The loss's slopes by a patch's members, for a mass of 1.
  template <class Share>
  [[nodiscard]] EXABRAGG_INLINE physics::ShareSlopes slopes_of(const StagedPatch<float> patch,
                                                               std::uint32_t sloping) const {
    const Share share(patch.shape);
    LaneSlopes sums{};
    const float* by_pixel = scratch().slopes.data();
    const auto each_pixel = [&](const auto& visit) {
      for_each_pixel(worker_, patch.blocks & sloping, [&](int place, int l, float x, float y) {
        const float slope = by_pixel[place];
        visit(l, patch.touches(x, y) ? slope : 0.0F, x - patch.x, y - patch.y);
      });
    };
    with_formula(share, [&](const auto& share_at) {
      each_pixel([&](int l, float weight, float dx, float dy) {
        sums.mass[l] += weight * share_at(dx, dy);
      });
    });
    each_pixel([&](int l, float weight, float dx, float dy) {
      add_slopes(sums, l, weight, share.slopes(dx, dy));
    });
    return sum_over_lanes(worker_, sums);
  }

  EXABRAGG_INLINE void add_row(const ExposedPanel& exposed, const LandingRow& row,
                               const PerLane<Landed>& landed, std::uint32_t sloping,
                               const AdjointSums& sums) const {
    const Scene& scene = exposed.scene;
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      bool counts = false;
      for (int part = 0; part < landed[l].patches && !counts; ++part) {
        counts = (landed[l].patch<float>(scene, scratch(), part).blocks & sloping) != 0;
      }
      scratch().counts[worker_.lane(l)] = counts;
    }
    worker_.barrier();
    int held = 0;
    SpotSums spot{};
    worker_.search(
        device::lanes, [&](int i) { return scratch().counts[i]; },
        [&](int i) {
          const LandingNumber number = row.number(i);
          if (number.division != held) {
            hand_in(scene, held, spot, sums);
            held = number.division;
            spot = {};
          }
          const SpotSums added = landing_sums(exposed, number, sloping, sums);
          spot.total += added.total;
          each_lane([&](int l) { spot.slopes[l] += added.slopes[l]; });
        });
    hand_in(scene, held, spot, sums);
    worker_.barrier();
  }

  [[nodiscard]] EXABRAGG_CALLED SpotSums landing_sums(const ExposedPanel& exposed,
                                                      const LandingNumber& number,
                                                      std::uint32_t sloping,
                                                      const AdjointSums& sums) const {
    const Scene& scene = exposed.scene;
    const Pairing& pairing = scratch().pairing;
    const Division& division = scratch().divisions[number.division];
    const SpectrumPart spectrum = spectrum_part(scene, division, number.spectrum);
    const physics::Landing<Dual> landing = landing_of<Dual>(
        pairing, division, varied_reflection(exposed, division),
        {varied(spectrum.k.mean, by_k_mean), varied(spectrum.k.variance, by_k_variance)}, spectrum,
        turn_part(scene, pairing, division, number.turn));
    SpotSums added{};
    const bool landed = landing.miss2 < reach_in_deviations * reach_in_deviations;
    for (int part = 0; landed && part < division.patches(); ++part) {
      const physics::Patch<Dual> patch = patch_of(scene, pairing, division, landing, part);
      const physics::Patch<double> value = value_of(patch);
      const auto staged = stage_patch<float>(value, landing.miss2, division.sharpness);
      if ((staged.blocks & sloping) == 0) {
        continue;
      }
      physics::ShareSlopes by{};
      with_share<float>(division.sharpness, [&](auto share) {
        by = slopes_of<typename decltype(share)::type>(staged, sloping);
      });
      added.total += value.mass * by.mass;
      each_lane([&](int l) { added.slopes[l] += chained(by, patch, value.mass, l); });
    }
    if (!sums.by_channel.empty()) {
      hand_in_channels(scene, division.row, spectrum, added, sums);
    }
    return added;
  }

  [[nodiscard]] EXABRAGG_INLINE double slope_by(const SpotSums& sums, int variable) const {
    double own = 0;
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      own += worker_.lane(l) == variable ? sums.slopes[l] : 0;
    }
    return worker_.sum_over_threads(own);
  }

  /// A channel's intensity moves the mean and the variance of the group that it is merged in.
  EXABRAGG_INLINE void hand_in_channels(const Scene& scene, int row, const SpectrumPart& spectrum,
                                        const SpotSums& patch, const AdjointSums& sums) const {
    const bool merged = spectrum.channels.count > 1;
    const double by_mean = merged ? slope_by(patch, by_k_mean) : 0;
    const double by_variance = merged ? slope_by(patch, by_k_variance) : 0;
    worker_.share(spectrum.channels.count, [&](int i) {
      const int channel = spectrum.channels.first + i;
      const auto [mean, variance] = moments_of(scene.edges[channel]);
      const double offset = mean - spectrum.k.mean;
      const double moved =
          by_mean * offset + by_variance * (offset * offset + variance - spectrum.k.variance);
      add_dispersion(scene, sums, row, channel, (patch.total + moved) / spectrum.intensity);
    });
  }

  EXABRAGG_INLINE void hand_in(const Scene& scene, int division, const SpotSums& spot,
                               const AdjointSums& sums) const {
    const int lattice = scratch().pairing.lattice;
    const Miller& index = scratch().divisions[division].index;
    BlurSums& sum = sums.by_blur[scene.lattices[lattice].blur];
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      const int lane = worker_.lane(l);
      const double slope = spot.slopes[l];
      if (slope == 0) {
        continue;
      }
      if (lane < by_domain) {
        atomic_add(sum.by_reciprocal_cell[lane - by_g], slope * index.as<double>());
      } else if (lane < by_spreading) {
        Kokkos::atomic_add(&sum.by_domain[lane - by_domain], slope);
      } else if (lane == by_spreading) {
        Kokkos::atomic_add(&sum.by_spreading, slope);
      }
    }
    if (worker_.thread() == 0 && spot.total != 0) {
      add_total(scene, sums, lattice, index, spot.total);
    }
  }

  Worker& worker_;
  Square held_;
};

} // namespace

void accumulate_continuous_adjoint(const Work& work, const PixelList::Indexing& indexing,
                                   const AdjointSums& sums) {
  launch_terms<AdjointIntegratedSpots>(work, indexing, &work.queues[work.queues.size() - 2],
                                       Adjoint{sums});
}

} // namespace exabragg::fit
