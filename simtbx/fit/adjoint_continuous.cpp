// The adjoint of the continuous method's spots. It meets the patches that the image has. The pixels
// give the loss's derivatives by each patch's mass, centre and covariance, and the patch is then
// made again in dual numbers.
#include "simtbx/fit/adjoint_kernel.hpp"
#include "simtbx/fit/patch_derivatives.hpp"
#include "simtbx/fit/varied.hpp"

namespace exabragg::fit {
namespace {

using namespace render;

/// A fit does not vary the spectrum, so its two variables stand for the mean and the variance of k.
constexpr int by_k_mean = first::log_energy_factor;
constexpr int by_k_variance = first::log_bandwidth;

class AdjointIntegratedSpots {
public:
  static constexpr const char* label = "exabragg::integrated adjoint";
  static constexpr bool exact = false;
  static constexpr int registers = 255;

  struct Listed {
    int place;
    float derivative;
  };
  struct Scratch : device::Scratch {
    EntryRow entries;
    Pairing pairing;
    Division division;
    std::array<Listed, device::lanes> listed;
    std::array<float, Square::pixels> by_pixel;
  };

  EXABRAGG_INLINE AdjointIntegratedSpots(Worker& worker, const List& list)
      : worker_(worker), list_(list) {}

  EXABRAGG_INLINE void enter(const Tile& tile, Slice entries) {
    entries_ = entries;
    only_ = only_square_of(tile.box);
  }
  static EXABRAGG_INLINE bool is_dark() { return false; }

  /// Collects derivatives for as long as packets lie in one square.
  EXABRAGG_INLINE void add(const ExposedPanel& exposed, const Packet& packet,
                           PerLane<float> by_pixel, const AdjointSums& sums) {
    hide_shadowed(worker_, exposed, packet, by_pixel);
    for_each_square(worker_, packet, only_, [&](Square square, const PerLane<int>& inside) {
      if (!square.is(held_)) {
        leave_square(exposed.scene, sums);
        held_ = square;
        worker_.share(Square::pixels, [&](int i) { scratch().by_pixel[i] = 0; });
      }
      collect(packet, inside, by_pixel);
    });
  }

  EXABRAGG_INLINE void leave_tile(const Scene& scene, const Adjoint& target) {
    leave_square(scene, target.sums);
    held_ = {};
  }

private:
  struct SpotSums {
    double total;                                           ///< Σ T
    std::array<double, Dual::derivative_count> derivatives; ///< Σ dT, as a Dual has them.

    EXABRAGG_INLINE void add(const SpotSums& other) {
      total += other.total;
      Dual::each_derivative([&](int i) { derivatives[i] += other.derivatives[i]; });
    }
  };

  [[nodiscard]] EXABRAGG_INLINE Scratch& scratch() const { return worker_.scratch<Scratch>(); }

  /// The copies of a pixel that is listed several times follow each other. The first adds them all.
  EXABRAGG_INLINE void collect(const Packet& packet, const PerLane<int>& inside,
                               const PerLane<float>& by_pixel) const {
    auto& listed = scratch().listed;
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      listed[worker_.lane(l)] = {
          inside[l] != 0 ? Blocks::place_of(packet.fast[l], packet.slow[l]) : -1, by_pixel[l]};
    }
    worker_.barrier();
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      const int lane = worker_.lane(l);
      const int place = listed[lane].place;
      if (place >= 0 && (lane == 0 || listed[lane - 1].place != place)) {
        for (int i = lane; i < device::lanes && listed[i].place == place; ++i) {
          scratch().by_pixel[place] += listed[i].derivative;
        }
      }
    }
    worker_.barrier();
  }

  /// Hands in the sums of the square whose derivatives are held, if there is one.
  EXABRAGG_CALLED void leave_square(const Scene& scene, const AdjointSums& sums) const {
    for_each_entry(worker_, list_, held_.is({}) ? Slice{} : entries_, held_, scratch().entries,
                   [&](Slice /*patches*/, Sharpness /*sharpness*/, int entry) {
                     add_spot(scene, list_.spot_of(list_.entries[entry]), sums);
                   });
  }

  /// The loss's derivatives by a patch's members, for a mass of 1.
  template <class Share>
  [[nodiscard]] EXABRAGG_INLINE physics::ShareDerivatives
  derivatives_of(const PlacedPatch<float> patch) const {
    const Share share(patch.shape);
    const Window window(patch);
    LaneDerivatives sums{};
    const float* by_pixel = scratch().by_pixel.data();
    with_formula(share, [&](const auto& share_at) {
      for (int first = 0; first < window.count(); first += device::lanes) {
        PerLane<float> weights;
        PerLane<float> dx;
        PerLane<float> dy;
        each_lane([&](int l) {
          const int number = first + worker_.lane(l);
          const auto [fast, slow] = window.pixel(number);
          const float derivative = by_pixel[Blocks::place_of(fast, slow)];
          const float x = static_cast<float>(fast) + 0.5F;
          const float y = static_cast<float>(slow) + 0.5F;
          const int counts = static_cast<int>(number < window.count()) &
                             static_cast<int>(!goes_by_blocks<Share> || patch.touches(x, y));
          weights[l] = counts != 0 ? derivative : 0.0F;
          dx[l] = x - patch.x;
          dy[l] = y - patch.y;
        });
        if (worker_.any([&](int l) { return weights[l] != 0; })) {
          each_lane([&](int l) { sums.mass[l] += weights[l] * share_at(dx[l], dy[l]); });
          each_lane([&](int l) {
            add_derivatives(sums, l, weights[l], share.derivatives(dx[l], dy[l]));
          });
        }
      }
    });
    return sum_over_lanes(worker_, sums);
  }

  [[nodiscard]] EXABRAGG_CALLED physics::ShareDerivatives
  derivatives_of(const PlacedPatch<float>& patch, Sharpness sharpness) const {
    physics::ShareDerivatives by{};
    with_share<float>(
        sharpness, [&](auto share) { by = derivatives_of<typename decltype(share)::type>(patch); });
    return by;
  }

  EXABRAGG_INLINE void add_spot(const Scene& scene, const Spot& spot,
                                const AdjointSums& sums) const {
    const int each = spot.division.patches();
    const int landings = spot.patches.count / each;
    const ListedPatch<float>* patches = list_.patches<float>() + spot.patches.first;
    const auto touches = [&](int landing) {
      bool found = false;
      for (int part = 0; part < each && !found; ++part) {
        found = patches[landing * each + part].touches(held_);
      }
      return found;
    };
    int begin = worker_.thread();
    while (begin < landings && !touches(begin)) {
      begin += device::worker_threads;
    }
    begin = worker_.least([&](int /*l*/) { return begin; });
    if (begin >= landings) {
      return;
    }
    const SpotName& name = spot.name;
    const ExposedPanel exposed{scene, scene.exposures[name.shot], scene.panels[name.panel]};
    worker_.share(1, [&](int /*only*/) {
      scratch().pairing = pairing_of(exposed, name.lattice, name.band, name.orientation);
      scratch().division = spot.division;
    });
    const VariedSpot varied(worker_, exposed, scratch().pairing, scratch().division,
                            sums.counted[name.lattice] != 0);
    const ProjectedPart* parts =
        spot.division.parts > 0 ? list_.parts + spot.projection.first_part : nullptr;
    SpotSums total{};
    worker_.search(
        landings - begin, [&](int i) { return touches(begin + i); },
        [&](int i) {
          total.add(
              landing_sums(scene, varied, begin + i, patches + (begin + i) * each, parts, sums));
        });
    hand_in(scene, total, sums);
  }

  /// `listed` are the landing's patches in the list. The `parts` of a projection are held fixed.
  [[nodiscard]] EXABRAGG_CALLED SpotSums landing_sums(const Scene& scene, const VariedSpot& varied,
                                                      int number, const ListedPatch<float>* listed,
                                                      const ProjectedPart* parts,
                                                      const AdjointSums& sums) const {
    const Division& division = scratch().division;
    // Dual numbers are dear, so they wait for a patch that lies on a pixel with a derivative.
    int part = -1;
    physics::ShareDerivatives by{};
    const auto advance = [&] {
      for (by = {}; by.mass == 0 && by.x == 0 && by.y == 0 && ++part < division.patches();) {
        if (listed[part].touches(held_)) {
          by = derivatives_of(listed[part].placed_in(held_), division.sharpness);
        }
      }
    };
    advance();
    if (part == division.patches()) {
      return {};
    }
    const SpectrumPart spectrum = spectrum_part(scene, division, number / division.turns);
    const Seeds seeds{worker_};
    const Patches<Dual> made(
        scene, scratch().pairing, division, varied.scatterer(), spectrum,
        {seeds.of(spectrum.k.mean, by_k_mean), seeds.of(spectrum.k.variance, by_k_variance)},
        number % division.turns);
    SpotSums added{};
    const int each = physics::greater(division.parts, 1);
    for (; part < made.count() * each; advance()) {
      physics::Patch<Dual> patch = made[part / each];
      if (parts != nullptr) {
        patch = convolved(patch, parts[part % each]);
      }
      const auto mass = static_cast<double>(patch.mass);
      added.total += mass * by.mass;
      Dual::each_derivative([&](int i) { added.derivatives[i] += chained(by, patch, mass, i); });
    }
    if (!sums.by_channel.empty()) {
      hand_in_channels(scene, division.row, spectrum, added, sums);
    }
    return added;
  }

  [[nodiscard]] EXABRAGG_INLINE double derivative_by(const SpotSums& sums, int variable) const {
    double own = 0;
    for (int i = 0; i < Dual::derivative_count; ++i) {
      own += Dual::variable_at(worker_, i) == variable ? sums.derivatives[i] : 0;
    }
    return worker_.sum_over_threads(own);
  }

  /// A channel's intensity moves the mean and the variance of the group that it is merged in.
  EXABRAGG_INLINE void hand_in_channels(const Scene& scene, int row, const SpectrumPart& spectrum,
                                        const SpotSums& patch, const AdjointSums& sums) const {
    const bool merged = spectrum.channels.count > 1;
    const double by_mean = merged ? derivative_by(patch, by_k_mean) : 0;
    const double by_variance = merged ? derivative_by(patch, by_k_variance) : 0;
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
    LatticeVariables& gradient = sums.by_blur[scene.lattices[scratch().pairing.lattice].blur];
    for (int i = 0; i < Dual::derivative_count; ++i) {
      if (const int variable = Dual::variable_at(worker_, i); variable < lattice_variable_count) {
        fit::add(sums.by_blur, reinterpret_cast<double*>(&gradient)[variable], spot.derivatives[i]);
      }
    }
    if (worker_.thread() == 0 && !sums.by_row.empty()) {
      fit::add(sums.by_row, sums.by_row[scratch().division.row], 2 * spot.total);
    }
  }

  Worker& worker_;
  const List& list_;
  Slice entries_{};
  Square only_{}, held_{};
};

} // namespace

void accumulate_continuous_adjoint(const Work& work, const PixelList::Indexing& indexing,
                                   const AdjointSums& sums) {
  launch_listed<AdjointIntegratedSpots>(work, indexing, std::ssize(sums.by_pixel),
                                        &work.queues[work.queues.size() - 2], Adjoint{sums});
}

} // namespace exabragg::fit
