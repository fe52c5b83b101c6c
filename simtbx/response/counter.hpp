// Turns one policy's photons into counts, and keeps what that needs from shot to shot.
#pragma once

#include "simtbx/response/margin.hpp"
#include "simtbx/response/shares.hpp"
#include "simtbx/response/slot_pixels.hpp"

#include <utility>

namespace exabragg::response {

using device::Memory;

/// Call within device::run().
template <MemoryPolicy Policy> class Counter {
public:
  /// Whether the policy holds every pixel that point spread needs.
  static constexpr bool needs_no_margin = std::is_same_v<Policy, FullDetector>;

  /// `detector` must outlive the counter, and so must what the policy's indexing points to.
  Counter(const Detector& detector, const Policy& policy)
      : detector_(&detector), slot_count_(policy.slot_count()),
        panels_(upload_panel_pixels(detector)),
        own_{policy.indexing(), policy.tile_count(), policy.slot_count(),
             panels_.as<const PanelPixels>()} {
    if (const std::vector<PixelRun> masked = runs_of(detector, detector.masked());
        !masked.empty()) {
      const Memory runs = Memory::upload<PixelRun>("mask", masked);
      mask_bits_ = Memory("mask", (slot_count_ + 31) / 32 * sizeof(std::uint32_t));
      mask_bits_.clear();
      own_.mark({runs.as<const PixelRun>()}, mask_bits_.as<std::uint32_t>());
      device::fence();
    }
  }

  /// Makes ready for `noise`, with photons in float64 if `exact`. Gives false if that takes only
  /// the kernels that the last noise did.
  bool prepare(const Noise& noise, bool exact) {
    const Setting wanted{noise.point_spread, noise.flaws, exact};
    if (setting_ == wanted) {
      return false;
    }
    const bool is_new_kind = !setting_ || setting_->kind() != wanted.kind();
    setting_.reset();
    const std::size_t real_bytes = exact ? sizeof(double) : sizeof(float);
    if (const auto& spread = noise.point_spread) {
      widen(spread->radius());
      shares_ = Memory::upload<Shares>("point spread", shares_of(*spread));
      resize(photons_, "photons", margin_->slot_count * real_bytes);
      resize(spread_, "spread photons", margin_->slot_count * real_bytes);
    } else if (exact) {
      resize(photons_, "photons", slot_count_ * real_bytes);
    }
    if (!noise.flaws.is_empty()) {
      map_flaws(noise.flaws, noise.point_spread && !needs_no_margin ? radius_ : 0);
    }
    setting_ = wanted;
    return is_new_kind;
  }

  /// Queues the kernels that fill `counts`, after prepare(). The photons come from
  /// render(memory, margin): for the policy's slots if `margin` is null, or else for its policy's.
  template <class Render> void count(Frame frame, const Memory& counts, Render render) {
    if (!frame.noise.flaws.is_empty()) {
      frame.flaws = flaws_.as<const Flaw>();
    }
    const bool exact = setting_ && setting_->exact;
    const Counts out{counts.as<std::int32_t>(), mask_bits_.as<std::uint32_t>()};
    const auto reals = [&](const Memory& memory) {
      return Reals{memory.as<std::byte>().data(), exact};
    };
    const bool in_place = !exact && !frame.noise.point_spread;
    const Memory& photons = in_place ? counts : photons_;
    if (!in_place && !needs_no_margin) {
      counts.clear(); // A policy may have slots that no pixel fills.
    }
    if (!frame.noise.point_spread) {
      render(photons, nullptr);
      own_.count(frame, reals(photons), out);
      return;
    }
    if (margin_->policy) {
      render(photons, margin_.get());
      over_margin().detect(frame, reals(photons));
    } else {
      render(photons, nullptr);
      own_.detect(frame, reals(photons));
    }
    const PixelSet widened{margin_->runs.as<const PixelRun>()};
    Spread{own_.panels, margin_->patches.as<const PixelBox>(), widened, radius_,
           shares_.as<const Shares>()}
        .launch(reals(photons), reals(spread_));
    own_.read_out(frame, widened, reals(spread_), out);
  }

private:
  struct Setting {
    std::optional<PointSpread> spread;
    FlawPattern flaws;
    bool exact;

    [[nodiscard]] std::array<bool, 3> kind() const {
      return {spread.has_value(), flaws.is_empty(), exact};
    }
    bool operator==(const Setting&) const = default;
  };

  static void resize(Memory& memory, const std::string& label, std::size_t bytes) {
    if (memory.size() != bytes) {
      memory = {};
      memory = Memory(label, bytes);
    }
  }

  [[nodiscard]] Launches<PixelList::Indexing> over_margin() const {
    const Whitelist& wide = *margin_->policy;
    return {wide.indexing(), wide.tile_count(), wide.slot_count(), own_.panels};
  }

  /// For the policy's slots or, with a `radius`, for those of its margin. The last map is kept.
  void map_flaws(const FlawPattern& pattern, int radius) {
    if (mapped_ == std::pair(pattern, radius)) {
      return;
    }
    std::vector<Flaw> flaws;
    if constexpr (needs_no_margin) {
      flaws = flaws_of(*detector_, pattern);
    } else {
      const Memory listed = radius > 0 ? pixels_of(over_margin()) : pixels_of(own_);
      flaws = flaws_of(*detector_, pattern, listed.as<const std::int64_t>());
    }
    flaws_ = Memory::upload<Flaw>("flaws of pixels", flaws);
    mapped_ = {pattern, radius};
  }

  void widen(int radius) {
    if (needs_no_margin && !margin_) {
      margin_ = std::make_unique<Margin>(*detector_);
    } else if (!needs_no_margin && radius != radius_) {
      const Memory listed = pixels_of(own_);
      margin_ = std::make_unique<Margin>(*detector_, listed.as<const std::int64_t>(), radius);
    }
    radius_ = radius;
  }

  const Detector* detector_;
  std::size_t slot_count_;
  Memory panels_, mask_bits_;
  Launches<decltype(std::declval<const Policy&>().indexing())> own_;

  std::optional<Setting> setting_;
  int radius_ = 0;
  std::unique_ptr<Margin> margin_;
  std::pair<FlawPattern, int> mapped_{};
  Memory shares_, photons_, spread_, flaws_;
};

} // namespace exabragg::response
