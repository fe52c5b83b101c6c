// The adjoint of the continuous method's spots. It meets the patches that the image has. The pixels
// give the loss's slopes by each patch's mass, centre and covariance, and the patch is then made
// again in dual numbers, whose lanes stand for what a fit may vary.
#include "simtbx/fit/adjoint_kernel.hpp"
#include "simtbx/fit/dual.hpp"
#include "simtbx/fit/patch_slopes.hpp"
#include "simtbx/spots/patches.hpp"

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
  static constexpr const char* label = "exabragg::integrated adjoint";
  static constexpr bool exact = false;
  static constexpr int registers = 255;

  struct Scratch : device::Scratch {
    std::array<SquareScratch<float>::Run, device::lanes> runs;
    Pairing pairing;
    Division division;
    std::array<float, Square::pixels> slopes;
  };

  EXABRAGG_INLINE AdjointIntegratedSpots(Worker& worker, const List& list)
      : worker_(worker), list_(list) {}

  EXABRAGG_INLINE void enter(const Tile& tile, Slice entries) {
    entries_ = entries;
    only_ = only_square_of(tile.box);
  }
  static EXABRAGG_INLINE bool is_dark() { return false; }

  /// Collects slopes for as long as packets lie in one square of one tile.
  EXABRAGG_INLINE void add(const ExposedPanel& exposed, const Packet& packet, PerLane<float> slopes,
                           const AdjointSums& sums) {
    hide_shadowed(worker_, exposed, packet, slopes);
    for_each_square(worker_, packet, only_, [&](Square square, const PerLane<int>& inside) {
      if (!square.is(held_) || entries_.first != held_entries_.first) {
        finish(exposed.scene, {sums});
        held_ = square;
        held_entries_ = entries_;
        worker_.share(Square::pixels, [&](int i) { scratch().slopes[i] = 0; });
      }
      for (int l = 0; l < device::lanes_per_thread; ++l) {
        if (inside[l] != 0) { // A pixel may be listed twice.
          Kokkos::atomic_add(&scratch().slopes[Blocks::place_of(packet.fast[l], packet.slow[l])],
                             slopes[l]);
        }
      }
    });
  }

  /// Hands in the sums of the square whose slopes are held.
  EXABRAGG_CALLED void finish(const Scene& scene, const Adjoint& target) {
    for_each_entry(worker_, list_, held_entries_, held_, scratch().runs,
                   [&](Slice /*patches*/, Sharpness /*sharpness*/, int entry) {
                     add_spot(scene, list_.spot_of(list_.entries[entry]), target.sums);
                   });
  }

private:
  struct SpotSums {
    double total;           ///< This is Σ T.
    PerLane<double> slopes; ///< This is Σ dT, by each lane's Variable.
  };

  [[nodiscard]] EXABRAGG_INLINE Scratch& scratch() const { return worker_.scratch<Scratch>(); }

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
  [[nodiscard]] EXABRAGG_INLINE physics::ShareSlopes
  slopes_of(const PlacedPatch<float> patch) const {
    const Share share(patch.shape);
    const Window window(patch);
    LaneSlopes sums{};
    const float* by_pixel = scratch().slopes.data();
    with_formula(share, [&](const auto& share_at) {
      for (int first = 0; first < window.count(); first += device::lanes) {
        PerLane<float> weights;
        PerLane<float> dx;
        PerLane<float> dy;
        each_lane([&](int l) {
          const int number = first + worker_.lane(l);
          const auto [fast, slow] = window.pixel(number);
          const float slope =
              by_pixel[Blocks::place_of(static_cast<int>(fast), static_cast<int>(slow))];
          const int counts = static_cast<int>(number < window.count()) &
                             static_cast<int>(patch.touches(fast + 0.5F, slow + 0.5F));
          weights[l] = counts != 0 ? slope : 0.0F;
          dx[l] = fast + 0.5F - patch.x;
          dy[l] = slow + 0.5F - patch.y;
        });
        if (worker_.any([&](int l) { return weights[l] != 0; })) {
          each_lane([&](int l) { sums.mass[l] += weights[l] * share_at(dx[l], dy[l]); });
          each_lane([&](int l) { add_slopes(sums, l, weights[l], share.slopes(dx[l], dy[l])); });
        }
      }
    });
    return sum_over_lanes(worker_, sums);
  }

  EXABRAGG_INLINE void add_spot(const Scene& scene, const Spot& spot,
                                const AdjointSums& sums) const {
    const SpotName& name = spot.name;
    const ExposedPanel exposed{scene, scene.exposures[name.shot], scene.panels[name.panel]};
    const int each = spot.division.patches();
    const ListedPatch<float>* patches = list_.patches<float>() + spot.patches.first;
    SpotSums total{};
    bool met = false;
    const auto touches = [&](int landing) {
      bool found = false;
      for (int part = 0; part < each && !found; ++part) {
        found = patches[landing * each + part].touches(held_);
      }
      return found;
    };
    worker_.search(spot.patches.count / each, touches, [&](int landing) {
      if (!met) {
        met = true;
        worker_.share(1, [&](int /*only*/) {
          scratch().pairing = pairing_of(exposed, name.lattice, name.band, name.orientation);
          scratch().division = spot.division;
        });
      }
      const SpotSums added = landing_sums(exposed, landing, patches + landing * each, sums);
      total.total += added.total;
      each_lane([&](int l) { total.slopes[l] += added.slopes[l]; });
    });
    if (met) {
      hand_in(scene, total, sums);
    }
  }

  /// `listed` are the landing's patches in the list.
  [[nodiscard]] EXABRAGG_CALLED SpotSums landing_sums(const ExposedPanel& exposed, int number,
                                                      const ListedPatch<float>* listed,
                                                      const AdjointSums& sums) const {
    const Scene& scene = exposed.scene;
    const Pairing& pairing = scratch().pairing;
    const Division& division = scratch().division;
    const SpectrumPart spectrum = spectrum_part(scene, division, number / division.turns);
    const physics::Landing<Dual> landing = landing_of<Dual>(
        pairing, division, varied_reflection(exposed, division),
        {varied(spectrum.k.mean, by_k_mean), varied(spectrum.k.variance, by_k_variance)}, spectrum,
        turn_part(scene, pairing, division, number % division.turns));
    SpotSums added{};
    const bool landed = landing.miss2 < reach_in_deviations * reach_in_deviations;
    for (int part = 0; landed && part < division.patches(); ++part) {
      if (!listed[part].touches(held_)) {
        continue;
      }
      const physics::Patch<Dual> patch = patch_of(scene, pairing, division, landing, part);
      const physics::Patch<double> value = value_of(patch);
      physics::ShareSlopes by{};
      with_share<float>(division.sharpness, [&](auto share) {
        by = slopes_of<typename decltype(share)::type>(listed[part].in(held_));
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

  EXABRAGG_INLINE void hand_in(const Scene& scene, const SpotSums& spot,
                               const AdjointSums& sums) const {
    const int lattice = scratch().pairing.lattice;
    const Miller& index = scratch().division.index;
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
  const List& list_;
  Slice entries_{}, held_entries_{};
  Square only_, held_;
};

} // namespace

void accumulate_continuous_adjoint(const Work& work, const PixelList::Indexing& indexing,
                                   const AdjointSums& sums) {
  launch_listed<AdjointIntegratedSpots>(work, indexing, std::ssize(sums.slopes),
                                        &work.queues[work.queues.size() - 2], Adjoint{sums});
}

} // namespace exabragg::fit
