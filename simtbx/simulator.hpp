// Renders shots on one detector, for the pixels that a memory policy names.
#pragma once

#include "policies/full_detector.hpp"
#include "policies/whitelist.hpp"
#include "simtbx/device/runtime.hpp"
#include "simtbx/render/stage.hpp"
#include "simtbx/result.hpp"

#include <chrono>

namespace exabragg {

enum class Mode : std::uint8_t {
  culled, ///< Skips terms that are 0 or nearly, and gives float32.
  exact   ///< Evaluates every term in float64, and gives float64.
};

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
      const ResultPool::Blank blank = results_.take(policy_.slot_count(), value_type());
      stage_ =
          std::make_unique<render::Stage>(detector, std::move(amplitudes), policy_.tile_count());
      fill(stage_->warm_up(), blank.values);
    });
  }

  /// The expected photons in each of the policy's slots.
  Result render(const Shot& shot) {
    std::optional<Result> result;
    device::run([&] {
      const auto start = std::chrono::steady_clock::now();
      const ResultPool::Blank blank = results_.take(policy_.slot_count(), value_type());
      fill(stage_->load({&shot, 1}), blank.values);
      result = blank.result;
      result->render_seconds =
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    });
    return *result;
  }

  /// The memory of one result, with the policy's indices and sort order.
  [[nodiscard]] std::size_t policy_bytes() const {
    return static_cast<std::size_t>(policy_.slot_count()) * size_of(value_type()) +
           policy_.index_bytes();
  }

private:
  [[nodiscard]] ValueType value_type() const {
    return mode_ == Mode::exact ? ValueType::float64 : ValueType::float32;
  }

  void fill(const render::Work& work, const device::Memory& values) const {
    values.clear();
    if (mode_ == Mode::exact) {
      render::accumulate(work, policy_.indexing(), values.as<double>());
    } else {
      render::accumulate(work, policy_.indexing(), values.as<float>());
    }
    device::fence();
  }

  Mode mode_;
  Policy policy_;
  ResultPool results_;
  std::unique_ptr<render::Stage> stage_;
};

} // namespace exabragg
