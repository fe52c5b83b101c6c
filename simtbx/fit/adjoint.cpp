#include "simtbx/fit/adjoint_kernel.hpp"

namespace exabragg::fit {
namespace {

using namespace render;

/// a bᵀ, where only a sum that is symmetric is wanted.
template <class T> EXABRAGG_INLINE Symmetric<T> outer(Vector<T> a, Vector<T> b) {
  return {{a.x * b.x, a.y * b.y, a.z * b.z}, {a.y * b.z, a.z * b.x, a.x * b.y}};
}

/// For each orientation, the matrix that takes metric h to dr/d(log mosaic spread).
struct FindSpreading {
  Scene scene;
  std::span<Mat3f> spreading;

  EXABRAGG_INLINE void operator()(std::int64_t number) const {
    const Lattice& lattice = scene.lattices[number];
    const Mat3 to_widths = lattice.metric * inverse(lattice.reciprocal_cell);
    const Mat3 from_widths = inverse(to_widths);
    for (int o = lattice.orientations.first; o < lattice.orientations.end(); ++o) {
      // An orientation is the cell times the inverse of its domain's rotation.
      const Vec3 w = turn_of(lattice.reciprocal_cell * scene.orientations[o]);
      const Mat3 crossing{{0, -w.z, w.y}, {w.z, 0, -w.x}, {-w.y, w.x, 0}};
      spreading[o] = (to_widths * crossing * from_widths).as<float>();
    }
  }
};

/// Each lane's part of the LatticeSums, for one reflection.
struct LaneSums {
  PerLane<float> total, spreading;
  VectorPerLane<float> offset, diagonal, across;
};

/// Σ T, Σ T dk and Σ T dk² along a run, where dk is k less the lane's centre.
struct Moments {
  PerLane<float> zeroth, first, second;
};

class AdjointSpots {
public:
  using Image = Spots<Shape::gauss>;
  static constexpr const char* label = "exabragg::adjoint";
  static constexpr bool culled = true;
  static constexpr bool costly = true;
  static constexpr int registers = 128;

  using Scratch = Image::Scratch;

  static EXABRAGG_INLINE bool apply_to(const Lattice& lattice) { return Image::apply_to(lattice); }
  static EXABRAGG_INLINE Demand demand(const Lattice& lattice) { return Image::demand(lattice); }

  EXABRAGG_INLINE explicit AdjointSpots(Worker& worker) : worker_(worker), staged_(worker) {}

  EXABRAGG_INLINE void add(const ExposedPanel& exposed, const Packet& packet,
                           const PerLane<float>& by_pixel, const AdjointSums& sums) {
    traverse<AdjointSpots>(worker_, exposed, packet, [&](const Encounter& encounter) {
      const PerLane<float> weights = weights_of(encounter, by_pixel);
      if constexpr (!device::on_gpu) {
        if (!held_.is_of(encounter)) {
          hand_in(exposed.scene, sums);
        }
      }
      if (device::on_gpu || !held_.met) {
        held_ = {&encounter.lattice, encounter.band.channels, encounter.index, false, {}};
      }
      for_each_run<Shape::gauss>(encounter, staged_, [&](const auto& run, const auto& pairs) {
        add_run(encounter, run, pairs, pairs.of_rays(weights), sums, held_.lanes);
        held_.met = true;
      });
      if constexpr (device::on_gpu) {
        hand_in(exposed.scene, sums);
      }
    });
  }

  EXABRAGG_INLINE void leave_tile(const Scene& scene, const Adjoint& target) {
    if constexpr (!device::on_gpu) {
      hand_in(scene, target.sums);
    }
  }

private:
  /// The sums of one reflection and band. A CPU's atomic sums are slow, so it keeps them from one
  /// packet of a tile to the next.
  struct Held {
    const Lattice* lattice;
    Slice channels;
    Miller index;
    bool met;
    LaneSums lanes;

    [[nodiscard]] EXABRAGG_INLINE bool is_of(const Encounter& encounter) const {
      return channels.first == encounter.band.channels.first && index == encounter.index;
    }
  };

  /// T over w F² (L/N)².
  static EXABRAGG_INLINE PerLane<float> weights_of(const Encounter& encounter,
                                                   const PerLane<float>& by_pixel) {
    const double factor =
        encounter.lattice.spot_factor * encounter.lattice.debye_waller(encounter.index);
    const PerLane<double> rays = encounter.weights();
    PerLane<float> weights;
    each_lane([&](int l) { weights[l] = static_cast<float>(factor * rays[l] * by_pixel[l]); });
    return weights;
  }

  /// Along a run r = nearest + dk step, so three moments give every sum.
  template <class Run, class Pairs>
  EXABRAGG_INLINE void add_run(const Encounter& encounter, const Run& run, const Pairs& pairs,
                               const PerLane<float>& weights, const AdjointSums& sums,
                               LaneSums& lanes) const {
    const Vec3 target = encounter.lattice.metric * encounter.index.as<double>();
    const VectorPerLane<double> in_rho = pairs.steps();
    PerLane<float> centre;
    VectorPerLane<float> steps;
    VectorPerLane<float> nearest;
    each_lane([&](int l) {
      const Vec3 step = in_rho[l];
      centre[l] = static_cast<float>(physics::Closest::on(step, target).k);
      steps.set(l, step.as<float>());
      nearest.set(l, multiply_add(double{centre[l]}, step, -1.0 * target).as<float>());
    });
    const Moments moments = moments_of(encounter, run, centre, weights, !sums.by_channel.empty());
    const VectorPerLane<float> spread = pairs.times(sums.room, steps);
    each_lane([&](int l) {
      const Vec3f step = steps[l];
      const Vec3f offset = multiply_add(moments.zeroth[l], nearest[l], moments.first[l] * step);
      const Vec3f by_dk = multiply_add(moments.first[l], nearest[l], moments.second[l] * step);
      const Symmetric<float> near = outer(offset, nearest[l]);
      const Symmetric<float> along = outer(by_dk, step);
      lanes.total[l] += moments.zeroth[l];
      lanes.offset.set(l, lanes.offset[l] + offset);
      lanes.diagonal.set(l, lanes.diagonal[l] + near.diagonal + along.diagonal);
      lanes.across.set(l, lanes.across[l] + near.across + along.across);
      lanes.spreading[l] += dot(multiply_add(centre[l], offset, by_dk), spread[l]);
    });
  }

  /// With `by_channel`, it also adds each channel's Σ T / (w F²) to the worker's table.
  template <class Run>
  [[nodiscard]] EXABRAGG_INLINE Moments moments_of(const Encounter& /*encounter*/, const Run& run,
                                                   const PerLane<float>& centre,
                                                   const PerLane<float>& weights,
                                                   bool by_channel) const {
    constexpr int together = device::on_gpu ? Run::batch : 1;
    const int end = run.channels.end();
    Moments moments{};
    for (int first = run.channels.first; first < end; first += together) {
      std::array<PerLane<float>, together> parts;
      device::repeat<together>(0, together, [&](int j, bool /*counts*/) {
        const int i = physics::lesser(first + j, end - 1);
        const device::Staged channel = staged_[i];
        const float intensity = first + j < end ? channel.weight : 0.0F;
        each_lane([&](int l) {
          parts[j][l] = weights[l] * run.profile(l, i, channel);
          const float dk = (channel.at.x - centre[l]) + channel.at.y;
          const float term = intensity * parts[j][l];
          const float moment = term * dk;
          moments.zeroth[l] += term;
          moments.first[l] += moment;
          moments.second[l] = std::fma(moment, dk, moments.second[l]);
        });
      });
      if (by_channel) {
        worker_.sum_each_over_lanes(parts, [&](int j, float sum) {
          if (first + j < end) {
            channel_sum(first + j) += sum;
          }
        });
      }
    }
    return moments;
  }

  [[nodiscard]] EXABRAGG_INLINE Moments moments_of(const Encounter& encounter, const EvenRun& run,
                                                   const PerLane<float>& centre,
                                                   const PerLane<float>& weights,
                                                   bool by_channel) const {
    Moments moments{};
    const Slice groups = run.groups(worker_);
    if (groups.count <= 0) {
      return moments;
    }
    const EvenRun::Bends bends = run.bends();
    EvenRun::Rows factors;
    for (int j = 0; j < group_channels / 2; ++j) {
      each_lane([&](int l) { factors[j][l] = bends[j][l] * weights[l]; });
      factors[group_channels - 1 - j] = factors[j];
    }
    const float spacing = encounter.band.spacing;
    for (int g = groups.first; g < groups.end(); ++g) {
      const ChannelScratch::Group group = staged_.group(g);
      EvenRun::Rows parts;
      run.for_each_in_series(
          g, [&](int j, int l, float in_series) { parts[j][l] = factors[j][l] * in_series; });
      const Moments in_group = about_middle(group, parts);
      const Vec3f start = staged_[g * group_channels].at;
      each_lane([&](int l) {
        const float dk = std::fma(-EvenRun::offset(0), spacing, (start.x - centre[l]) + start.y);
        const float first = spacing * in_group.first[l];
        const float moved = std::fma(dk, in_group.zeroth[l], first);
        moments.zeroth[l] += in_group.zeroth[l];
        moments.first[l] += moved;
        moments.second[l] += std::fma(dk, moved + first, spacing * spacing * in_group.second[l]);
      });
      if (by_channel) {
        worker_.sum_each_over_lanes(
            parts, [&](int j, float sum) { channel_sum(g * group_channels + j) += sum; });
      }
    }
    return moments;
  }

  /// These count channels from the group's middle, so a channel and its mirror share the work.
  static EXABRAGG_INLINE Moments about_middle(const ChannelScratch::Group& group,
                                              const EvenRun::Rows& parts) {
    Moments moments{};
    for (int j = 0; j < group_channels / 2; ++j) {
      const int mirror = group_channels - 1 - j;
      each_lane([&](int l) {
        const float mirrored = group.weights[mirror] * parts[mirror][l];
        const float even = std::fma(group.weights[j], parts[j][l], mirrored);
        const float odd = std::fma(group.weights[j], parts[j][l], -mirrored);
        moments.zeroth[l] += even;
        moments.first[l] = std::fma(EvenRun::offset(j), odd, moments.first[l]);
        moments.second[l] = std::fma(physics::square(EvenRun::offset(j)), even, moments.second[l]);
      });
    }
    return moments;
  }

  /// StagedChannels has no use for this number, and sets it to 0.
  [[nodiscard]] EXABRAGG_INLINE float& channel_sum(int i) const { return worker_.staged(i).at.z; }

  EXABRAGG_INLINE void hand_in(const Scene& scene, const AdjointSums& sums) {
    if (!held_.met) {
      return;
    }
    held_.met = false;
    const LaneSums& lanes = held_.lanes;
    const double total = worker_.sum_over_lanes(lanes.total);
    const double spreading = worker_.sum_over_lanes(lanes.spreading);
    const Vec3 offset = worker_.sum_over_lanes(lanes.offset).as<double>();
    const Vec3 diagonal = worker_.sum_over_lanes(lanes.diagonal).as<double>();
    const Vec3 across = worker_.sum_over_lanes(lanes.across).as<double>();
    const Vec3 index = held_.index.as<double>();
    fit::add(worker_, sums.by_lattice, held_.lattice - scene.lattices.data(),
             LatticeSums{total,
                         {diagonal, across},
                         {offset.x * index, offset.y * index, offset.z * index},
                         outer(total * index, index),
                         spreading});
    if (worker_.thread() == 0 && !sums.by_row.empty()) {
      fit::add(sums.by_row, sums.by_row[scene.amplitudes.row(held_.index)], 2 * total);
    }
    if (!sums.by_channel.empty()) {
      hand_in_channels(scene, sums);
    }
  }

  EXABRAGG_INLINE void hand_in_channels(const Scene& scene, const AdjointSums& sums) const {
    const int row = scene.amplitudes.row(held_.index);
    const Slice band = held_.channels;
    const Slice held = staged_.held().within({0, band.count});
    worker_.share(held.count, [&](int i) {
      if (float& sum = channel_sum(held.first + i); sum != 0) {
        add_dispersion(scene, sums, row, band.first + held.first + i, sum);
        sum = 0;
      }
    });
  }

  Worker& worker_;
  StagedChannels staged_;
  Held held_{};
};

} // namespace

void accumulate_discrete_adjoint(const Work& work, const PixelList::Indexing& indexing,
                                 const AdjointSums& sums) {
  device::launch_range("exabragg::spreading", std::ssize(work.scene.lattices),
                       FindSpreading{work.scene, sums.room});
  launch_terms<AdjointSpots>(work, indexing, &work.queues.back(), Adjoint{sums});
}

} // namespace exabragg::fit
