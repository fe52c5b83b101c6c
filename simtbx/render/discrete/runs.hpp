// A run is the terms of one encounter in one orientation: for each lane, (L/N)² at each of a range
// of channels. Offsets from the reflection are formed in float64, and profiles in float32.
#pragma once

#include "simtbx/render/discrete/even_run.hpp"

#include <climits>

namespace exabragg::render {

/// The band's channels in the bins that any lane reaches. A lane that reaches none has high < 0.
EXABRAGG_INLINE Slice channels_reached(const Encounter& encounter, const PerLane<int>& low,
                                       const PerLane<int>& high) {
  const int last = encounter.worker.greatest([&](int l) { return high[l]; });
  if (last < 0) {
    return {};
  }
  const int first = encounter.worker.least([&](int l) { return low[l]; });
  return encounter.exposed.scene.channels_in(encounter.band, first, last);
}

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
        k_limit_(encounter.wavenumber_limits()), step_(encounter.steps(orientation)) {}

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
    const Vec3 target = encounter.lattice.metric * encounter.index.as<double>();
    const VectorPerLane<double> steps = OwnRays{encounter, orientation}.steps();
    PerLane<int> low;
    PerLane<int> high;
    each_lane([&](int l) {
      const auto line = physics::GaussianLine::at(physics::Closest::on(steps[l], target));
      lines_.set(l, line);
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
    channels = channels_reached(encounter, low, high);
  }

  [[nodiscard]] EXABRAGG_INLINE float profile(int l, int /*channel*/,
                                              const device::Staged& staged) const {
    const physics::GaussianLine line = lines_[l];
    return physics::gauss_profile(line.exponent(staged.at.x, staged.at.y), gauss_cutoff);
  }

private:
  LinePerLane lines_;
};

/// A square or round spot, which fills its reflection's cell. Each lane finds in float64 the span
/// of k in that cell, and the point of its line that is closest to the peak. Offsets from there are
/// float32, and are finest where the spot is brightest.
template <Shape shape> class SpanRun {
public:
  static constexpr int batch = 4;
  Slice channels{};

  EXABRAGG_INLINE SpanRun(const Encounter& encounter, int orientation)
      : sources_(&encounter.exposed.scene.channels[encounter.band.channels.first]) {
    const Band band = encounter.band;
    const Mat3 metric = encounter.lattice.metric;
    const Vec3 index = encounter.index.as<double>();
    const Vec3 target = metric * index;
    const VectorPerLane<double> steps = encounter.steps(orientation);
    const PerLane<double> k_limit = encounter.wavenumber_limits();
    const Mat3f coarse = encounter.lattice.coarse_metric;
    cells_ = {coarse.x.x, coarse.y.y, coarse.z.z};
    PerLane<int> low;
    PerLane<int> high;
    each_lane([&](int l) {
      const auto closest = physics::Closest::on(metric * steps[l], target);
      centre_[l] = static_cast<float>(closest.k);
      if constexpr (shape == Shape::square) {
        start_.set(l, multiply_add(double{centre_[l]}, steps[l], -1.0 * index).as<float>());
        step_.set(l, steps[l].as<float>());
      } else {
        // The parts of ρ along the line and across it.
        const float length = physics::root(closest.step2);
        start_.x[l] = length * static_cast<float>(centre_[l] - closest.k);
        start_.y[l] = static_cast<float>(closest.miss2);
        step_.x[l] = length;
      }
      const auto span = physics::NearestSpan::of(steps[l], index, k_limit[l]);
      from_[l] = span.from;
      to_[l] = span.to;
      const float from = physics::greater(static_cast<float>(span.from), band.k_low);
      const float to = physics::lesser(static_cast<float>(span.to), band.k_high);
      const int first = band.bin(from);
      const int last = band.bin(to);
      low[l] = from <= to ? first : INT_MAX;
      high[l] = from <= to ? last : -1;
    });
    channels = channels_reached(encounter, low, high);
  }

  [[nodiscard]] EXABRAGG_INLINE float profile(int l, int channel,
                                              const device::Staged& staged) const {
    const double k = sources_[channel].k;
    const float along = (staged.at.x - centre_[l]) + staged.at.y;
    float value = 0;
    if constexpr (shape == Shape::square) {
      value = physics::square_profile(cells_, multiply_add(along, step_[l], start_[l]));
    } else {
      const float distance = std::fma(along, step_.x[l], start_.x[l]);
      value = physics::round_profile(std::fma(distance, distance, start_.y[l]));
    }
    return (static_cast<int>(k > from_[l]) & static_cast<int>(k <= to_[l])) != 0 ? value : 0.0F;
  }

private:
  const Channel* sources_;
  Vec3f cells_;
  PerLane<double> from_, to_;
  PerLane<float> centre_;
  VectorPerLane<float> start_, step_;
};

/// Calls sink(run, pairs) for each of an encounter's runs that may have terms, whose channels are
/// then in `staged`. The pairs are OwnRays or GatheredPairs.
template <Shape shape, class Sink>
EXABRAGG_INLINE void for_each_run(const Encounter& encounter, StagedChannels& staged,
                                  const Sink& sink) {
  // Every term that is not 0 lies among these, or in their groups.
  const Slice possible = encounter.channels(encounter.k);
  if (possible.count == 0) {
    return;
  }
  const auto with_runs = [&]<class Run>(std::type_identity<Run>) {
    staged.load(encounter, possible);
    encounter.for_each_orientation(encounter.k, [&](int orientation) {
      Run run(encounter, orientation);
      run.channels = run.channels.within(possible);
      if (run.channels.count > 0) {
        sink(run, OwnRays{encounter, orientation});
      }
    });
  };
  if constexpr (shape == Shape::gauss) {
    if (LineRun::suits(encounter)) {
      if (EvenRun::suits(encounter)) {
        for_each_even_run(encounter, possible, staged, sink);
      } else {
        with_runs(std::type_identity<LineRun>());
      }
      return;
    }
  } else if constexpr (shape != Shape::tophat) {
    if (encounter.band.channels.count >= SpanRun<shape>::batch) {
      with_runs(std::type_identity<SpanRun<shape>>());
      return;
    }
  }
  with_runs(std::type_identity<TermRun<shape>>());
}

} // namespace exabragg::render
