// Renders shots on one detector, for the pixels that a memory policy names.
#pragma once

#include "policies/full_detector.hpp"
#include "policies/whitelist.hpp"
#include "simtbx/device/runtime.hpp"
#include "simtbx/model/error.hpp"
#include "simtbx/render/monitor.hpp"
#include "simtbx/response/counter.hpp"
#include "simtbx/result.hpp"

#include <algorithm>

namespace exabragg {

enum class Mode : std::uint8_t {
  culled, ///< Skips terms that are 0 or nearly, and gives float32.
  exact   ///< Evaluates every term in float64, and gives float64.
};

inline ValueType value_type_of(Mode mode) {
  return mode == Mode::exact ? ValueType::float64 : ValueType::float32;
}

namespace render {
/// Queues the kernels that add the shots' photons to `accumulator`. Defined in render/kernel.hpp.
template <PixelIndexing Indexing, class Real>
void accumulate(const Work& work, const Indexing& indexing, std::span<Real> accumulator);

extern template void accumulate(const Work&, const FullDetector::Indexing&, std::span<float>);
extern template void accumulate(const Work&, const FullDetector::Indexing&, std::span<double>);
extern template void accumulate(const Work&, const PixelList::Indexing&, std::span<float>);
extern template void accumulate(const Work&, const PixelList::Indexing&, std::span<double>);
} // namespace render

/// It may be called from several threads, which take turns. Wrong input throws InputError.
template <MemoryPolicy Policy> class Simulator {
public:
  /// `amplitudes` may be null, for background alone. The policy is made as
  /// Policy(detector, policy_arguments...).
  template <class... Arguments>
  Simulator(const Detector& detector, std::shared_ptr<const StructureFactors> amplitudes, Mode mode,
            const Arguments&... policy_arguments)
      : mode_(mode), policy_(detector, policy_arguments...) {
    device::run([&] {
      stage_ =
          std::make_unique<render::Stage>(detector, std::move(amplitudes), policy_.tile_count());
      timed(value_type(), [&](const auto& values) { fill(stage_->warm_up(), policy_, values); });
    });
  }

  /// The expected photons in each of the policy's slots or, if the shot has noise, int32 counts.
  ///
  /// While that takes long, `watcher` is called about ten times a second, on this thread. What it
  /// throws passes on once the kernels have stopped, and leaves the simulator usable. It is not
  /// called on a CPU whose Kokkos the program started itself.
  Result render(const Shot& shot, const Watcher& watcher = {}) {
    render::Monitor monitor(watcher);
    const auto load = [&] {
      render::Work work = stage_->load({&shot, 1});
      work.monitor = &monitor;
      return work;
    };
    const auto rendered = [&] {
      if (shot.noise) {
        prepare(*shot.noise, mode_);
      }
      return timed(shot.noise ? ValueType::int32 : value_type(), [&](const auto& values) {
        if (shot.noise) {
          fill_counts(load(), {*shot.noise, shot.number}, values);
        } else {
          values.clear(); // A GPU does this while the host plans the shot.
          add(load(), policy_, values);
        }
      });
    };
    return device::compute(rendered, watcher ? &monitor : nullptr);
  }

  /// The counts of shot `number` for photons of the caller's own, one value for each slot. Point
  /// spread needs the full detector.
  Result count(std::span<const double> photons, const Noise& noise, std::int64_t number) {
    validate_photons(photons, policy_.slot_count());
    validate_shot_number(number);
    if (noise.point_spread && !response::Counter<Policy>::needs_no_margin) {
      detail::refuse("noise.point_spread needs the photons around the listed pixels as well: give "
                     "those of the whole detector");
    }
    return device::compute([&] {
      prepare(noise, Mode::exact);
      const device::Memory staged("photons", photons.size_bytes(), device::Memory::Place::staging);
      std::ranges::copy(photons, staged.as<double>().begin());
      return timed(ValueType::int32, [&](const auto& counts) {
        counter_->count({noise, number}, counts, [&](const auto& values, const response::Margin*) {
          values.copy_from(staged, staged.size());
        });
      });
    });
  }

  /// The memory of one result, with the policy's indices and sort order.
  [[nodiscard]] std::size_t policy_bytes() const {
    return static_cast<std::size_t>(policy_.slot_count()) * size_of(value_type()) +
           policy_.index_bytes();
  }

private:
  [[nodiscard]] ValueType value_type() const { return value_type_of(mode_); }

  template <class Queue> Result timed(ValueType type, const Queue& queue) {
    return results_.filled(policy_.slot_count(), type, queue);
  }

  void fill(const render::Work& work, const MemoryPolicy auto& policy,
            const device::Memory& values) const {
    values.clear();
    add(work, policy, values);
  }

  void add(const render::Work& work, const MemoryPolicy auto& policy,
           const device::Memory& values) const {
    if (mode_ == Mode::exact) {
      render::accumulate(work, policy.indexing(), values.as<double>());
    } else {
      render::accumulate(work, policy.indexing(), values.as<float>());
    }
  }

  void fill_counts(render::Work work, const response::Frame& frame, const device::Memory& counts) {
    counter_->count(frame, counts, [&](const auto& photons, const response::Margin* margin) {
      if (margin == nullptr) {
        fill(work, policy_, photons);
        return;
      }
      if (!work.warm_up) {
        work.tiles = margin->tile_room.tiles();
      }
      fill(work, *margin->policy, photons);
    });
  }

  /// Does what later shots with such noise need not repeat, such as loading a GPU's kernels.
  void prepare(const Noise& noise, Mode mode) {
    validate(noise);
    if (!counter_) {
      counter_ = std::make_unique<response::Counter<Policy>>(stage_->detector(), policy_);
    }
    if (counter_->prepare(noise, mode == Mode::exact) && mode == mode_ && device::is_gpu()) {
      timed(ValueType::int32,
            [&](const auto& counts) { fill_counts(stage_->warm_up(), {noise, 0}, counts); });
    }
  }

  Mode mode_;
  Policy policy_;
  ResultPool results_;
  std::unique_ptr<render::Stage> stage_;
  std::unique_ptr<response::Counter<Policy>> counter_;
};

} // namespace exabragg
