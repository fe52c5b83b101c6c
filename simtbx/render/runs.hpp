// A run is the terms of one encounter in one orientation: for each lane, (L/N)² at each of a range
// of channels. Offsets from the reflection are formed in float64, and profiles in float32.
#pragma once

#include "simtbx/render/encounter.hpp"

#include <climits>

namespace exabragg::render {

/// A band's channels for one reflection, in a worker's table: k as a sum of two floats, and w F².
/// What the last encounter left there is kept if it fits.
class StagedChannels {
public:
  static_assert(band_channels <= device::staged_entries);

  EXABRAGG_INLINE explicit StagedChannels(Worker& worker) : worker_(worker) {}

  /// Makes the `wanted` channels available.
  EXABRAGG_INLINE void load(const Encounter& encounter, Slice wanted) {
    const int band = encounter.band.channels.first;
    const Miller index = encounter.index;
    if (band != band_ || index.x != index_.x || index.y != index_.y || index.z != index_.z) {
      band_ = band;
      index_ = index;
      held_ = {wanted.first, 0};
    }
    if (wanted.first >= held_.first && wanted.end() <= held_.end()) {
      return;
    }
    const Slice old = held_;
    held_.first = physics::lesser(old.first, wanted.first);
    held_.count = physics::greater(old.end(), wanted.end()) - held_.first;
    const Scene& scene = encounter.exposed.scene;
    const int row = scene.amplitudes.row(index);
    worker_.share(held_.count - old.count, [&](int added) {
      const int i = held_.first + added + (held_.first + added < old.first ? 0 : old.count);
      const double k = scene.channels[band + i].k;
      const auto high = static_cast<float>(k);
      worker_.staged(i) = {{high, static_cast<float>(k - high), 0},
                           static_cast<float>(scene.weighted_intensity(row, band + i))};
    });
  }

  EXABRAGG_INLINE device::Staged operator[](int channel) const { return worker_.staged(channel); }

private:
  Worker& worker_;
  int band_ = -1;
  Miller index_{};
  Slice held_{};
};

/// Any shape, with every hard edge: each term's offset is formed on its own.
template <Shape shape> class TermRun {
public:
  static constexpr int batch = 1;
  Slice channels;

  EXABRAGG_INLINE TermRun(const Encounter& encounter, int orientation)
      : channels(encounter.band.channels.count <= 2
                     ? Slice{0, encounter.band.channels.count}
                     : encounter.channels(encounter.k_in(orientation))),
        sources_(&encounter.exposed.scene.channels[encounter.band.channels.first]),
        metric_(encounter.lattice.metric), index_(encounter.index.as<double>()),
        k_limit_(encounter.wavenumber_limits()) {
    const Mat3 to_indices = encounter.exposed.scene.orientations[orientation];
    const VectorPerLane<double> deflections = encounter.deflections();
    each_lane([&](int l) { step_.set(l, to_indices * deflections[l]); });
  }

  [[nodiscard]] EXABRAGG_INLINE float profile(int l, int channel,
                                              const device::Staged& /*staged*/) const {
    const double k = sources_[channel].k;
    const Vec3 offset = k * step_[l] - index_;
    const bool within_limit = k <= k_limit_[l];
    const float value = physics::spot_profile<shape>(metric_, offset, gauss_cutoff);
    return physics::is_nearest(offset) && within_limit ? value : 0.0F;
  }

private:
  const Channel* sources_;
  Mat3 metric_;
  Vec3 index_;
  PerLane<double> k_limit_;
  VectorPerLane<double> step_;
};

/// A Gaussian spot that fades before any hard edge: each lane follows its GaussianLine.
class LineRun {
public:
  static constexpr int batch = 8;
  Slice channels{};

  /// It depends on the reflection and the band, but not on the packet.
  static EXABRAGG_INLINE bool suits(const Encounter& encounter) {
    const Lattice& lattice = encounter.lattice;
    const Vec3f half = lattice.spots.half_width;
    const float within =
        static_cast<float>(encounter.exposed.exposure.q_max) * (1 - 2 * lattice.distortion) -
        lattice.spots.radius;
    return encounter.band.channels.count > 2 && half.x < 0.5F && half.y < 0.5F && half.z < 0.5F &&
           within > 0 &&
           norm2(lattice.coarse_reciprocal_cell * encounter.index.as<float>()) < within * within;
  }

  EXABRAGG_INLINE LineRun(const Encounter& encounter, int orientation) {
    const Band band = encounter.band;
    const Mat3 metric = encounter.lattice.metric;
    const Mat3 to_indices = encounter.exposed.scene.orientations[orientation];
    const Vec3 target = metric * encounter.index.as<double>();
    const VectorPerLane<double> deflections = encounter.deflections();
    PerLane<int> low;
    PerLane<int> high;
    each_lane([&](int l) {
      const auto line =
          physics::GaussianLine::through(metric * (to_indices * deflections[l]), target);
      peak_[l] = line.peak;
      slope_[l] = line.slope;
      centre_[l] = line.centre;
      remainder_[l] = line.remainder;
      // The k at which the line is above the cutoff, widened for rounding.
      const float room = line.peak + gauss_cutoff;
      const float reach =
          physics::root(physics::greater(room, 0.0F) + 1e-4F) * physics::reciprocal(line.slope) +
          3e-7F * std::fabs(line.centre);
      const float from = line.centre - reach;
      const float to = line.centre + reach;
      const int first = band.bin(from);
      const int last = band.bin(to);
      const bool lit =
          physics::lesser(room, physics::lesser(band.k_high - from, to - band.k_low)) >= 0;
      low[l] = lit ? first : INT_MAX;
      high[l] = lit ? last : -1;
    });
    if (const int last = encounter.worker.greatest([&](int l) { return high[l]; }); last >= 0) {
      const int first = encounter.worker.least([&](int l) { return low[l]; });
      channels = encounter.exposed.scene.channels_in(band, first, last);
    }
  }

  [[nodiscard]] EXABRAGG_INLINE float profile(int l, int /*channel*/,
                                              const device::Staged& staged) const {
    const physics::GaussianLine line{peak_[l], slope_[l], centre_[l], remainder_[l]};
    return physics::gauss_profile(line.exponent(staged.at.x, staged.at.y), gauss_cutoff);
  }

private:
  PerLane<float> peak_, slope_, centre_, remainder_;
};

/// Calls sink(run, orientation) for each of an encounter's runs that has channels, which are then
/// in `staged`.
template <Shape shape, class Sink>
EXABRAGG_INLINE void for_each_run(const Encounter& encounter, StagedChannels& staged,
                                  const Sink& sink) {
  // Every term that is not 0 lies among these.
  const Slice possible = encounter.channels(encounter.k);
  if (possible.count == 0) {
    return;
  }
  staged.load(encounter, possible);
  const auto with_runs = [&]<class Run>(std::type_identity<Run>) {
    encounter.for_each_orientation(encounter.k, [&](int orientation) {
      Run run(encounter, orientation);
      run.channels = run.channels.within(possible);
      if (run.channels.count > 0) {
        sink(run, orientation);
      }
    });
  };
  if (shape == Shape::gauss && LineRun::suits(encounter)) {
    with_runs(std::type_identity<LineRun>());
  } else {
    with_runs(std::type_identity<TermRun<shape>>());
  }
}

} // namespace exabragg::render
