// The kernel as the host sees it. Its definition, in kernel.hpp, needs Kokkos.
#pragma once

#include "policies/full_detector.hpp"
#include "policies/pixel_list.hpp"
#include "simtbx/render/stage.hpp"
#include "simtbx/result.hpp"

namespace exabragg {

enum class Mode : std::uint8_t {
  culled, ///< Skips terms that are 0 or nearly, and gives float32.
  exact   ///< Evaluates every term in float64, and gives float64.
};

inline ValueType value_type_of(Mode mode) {
  return mode == Mode::exact ? ValueType::float64 : ValueType::float32;
}

namespace render {
/// Queues the kernels that add the shots' photons to `accumulator`.
template <PixelIndexing Indexing, class Real>
void accumulate(const Work& work, const Indexing& indexing, std::span<Real> accumulator);

extern template void accumulate(const Work&, const FullDetector::Indexing&, std::span<float>);
extern template void accumulate(const Work&, const FullDetector::Indexing&, std::span<double>);
extern template void accumulate(const Work&, const PixelList::Indexing&, std::span<float>);
extern template void accumulate(const Work&, const PixelList::Indexing&, std::span<double>);

/// These queue the kernels of accumulate() for the work's Bragg spots, which also add to its tally.
/// The image gets the same bits as from those. It has the tally's pixels, or is empty. The work
/// must have one shot.
void tally_integrated_spots(const Work& work, std::span<float> image, Queue*& queue);
void tally_sampled_spots(const Work& work, std::span<float> image, Queue*& queue);
} // namespace render

} // namespace exabragg
