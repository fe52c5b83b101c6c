// A band's channels for one reflection, in the memory that a worker's threads share.
#pragma once

#include "simtbx/render/discrete/encounter.hpp"

namespace exabragg::render {

/// So many channels of an even band are summed together.
inline constexpr int group_channels = 8;

struct ChannelScratch : device::Scratch {
  struct alignas(16) Group {
    std::array<float, group_channels> weights;
  };
  /// These repeat the table's weights, so that a few wide loads fetch a group's.
  std::array<Group, band_channels / group_channels> groups;
};

/// The table has k as a sum of two floats, and w F². What the last encounter left there is kept if
/// it fits. The worker must have been launched with a ChannelScratch.
class StagedChannels {
public:
  static_assert(band_channels <= device::staged_entries && band_channels % group_channels == 0);

  EXABRAGG_INLINE explicit StagedChannels(Worker& worker) : worker_(worker) {}

  /// Makes the `wanted` channels available. Any beyond the band's end have the weight 0.
  EXABRAGG_INLINE void load(const Encounter& encounter, Slice wanted) {
    const Slice band = encounter.band.channels;
    const Miller index = encounter.index;
    if (band.first != band_ || index.x != index_.x || index.y != index_.y || index.z != index_.z) {
      band_ = band.first;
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
      const int channel = band.first + physics::lesser(i, band.count - 1);
      const double k = scene.channels[channel].k;
      const auto high = static_cast<float>(k);
      const auto intensity = static_cast<float>(scene.weighted_intensity(row, channel));
      const float weight = i < band.count ? intensity : 0;
      worker_.staged(i) = {{high, static_cast<float>(k - high), 0}, weight};
      const auto place = static_cast<unsigned>(i);
      worker_.scratch<ChannelScratch>()
          .groups[place / group_channels]
          .weights[place % group_channels] = weight;
    });
  }

  [[nodiscard]] EXABRAGG_INLINE Slice held() const { return held_; }
  EXABRAGG_INLINE device::Staged operator[](int channel) const { return worker_.staged(channel); }
  [[nodiscard]] EXABRAGG_INLINE ChannelScratch::Group group(int number) const {
    return worker_.scratch<ChannelScratch>().groups[number];
  }

private:
  Worker& worker_;
  int band_ = -1;
  Miller index_{};
  Slice held_{};
};

} // namespace exabragg::render
