// Background images on the device. A policy keeps only the values of its own slots there.
#pragma once

#include "simtbx/model/background.hpp"
#include "simtbx/response/slot_pixels.hpp"

namespace exabragg::render {

/// Serves one policy, or margins, of which those with as many slots have the same pixels. It keeps
/// the last images that were asked for. Call within device::run().
class SlotImages {
public:
  using Image = std::shared_ptr<const BackgroundImage>;

  /// For each image, a float for each slot. They hold until the next call.
  template <MemoryPolicy Policy>
  std::span<const device::Memory> of(const std::vector<Image>& images, const Detector& detector,
                                     const Policy& policy) {
    const std::int64_t slots = policy.slot_count();
    if (images.empty() || slots == 0) {
      return {};
    }
    if (images != images_ || slots != slots_) {
      std::vector<device::Memory> values;
      for (const Image& image : images) {
        const auto known = std::ranges::find(images_, image);
        const bool is_kept = known != images_.end() && slots == slots_;
        values.push_back(is_kept ? values_[known - images_.begin()]
                                 : uploaded(image, detector, policy));
      }
      images_ = images;
      values_ = std::move(values);
      slots_ = slots;
    }
    return values_;
  }

private:
  template <MemoryPolicy Policy>
  static device::Memory uploaded(const Image& image, const Detector& detector,
                                 const Policy& policy) {
    constexpr const char* label = "background image";
    const std::span<const float> photons = image->photons();
    if constexpr (std::is_same_v<Policy, FullDetector>) {
      return device::Memory::share(label, std::as_bytes(photons), image);
    } else {
      const device::Memory panels = response::upload_panel_pixels(detector);
      const device::Memory pixels =
          response::pixels_of(response::Launches<decltype(policy.indexing())>{
              policy.indexing(), policy.tile_count(), policy.slot_count(),
              panels.as<const response::PanelPixels>()});
      std::vector<float> own(policy.slot_count());
      std::ranges::transform(pixels.as<const std::int64_t>(), own.begin(),
                             [&](std::int64_t pixel) { return pixel < 0 ? 0 : photons[pixel]; });
      return device::Memory::upload<float>(label, own);
    }
  }

  std::vector<Image> images_;
  std::vector<device::Memory> values_;
  std::int64_t slots_ = 0;
};

} // namespace exabragg::render
