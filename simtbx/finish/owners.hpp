// Finds the row of a shot's table of reflections that gives each pixel the most photons.
#pragma once

#include "simtbx/finish/images.hpp"
#include "simtbx/render/tally/tabulator.hpp"
#include "simtbx/response/slot_pixels.hpp"

namespace exabragg::finish {

inline constexpr std::int32_t no_owner = -1;

/// Serves one policy. Call within device::run(), on one stream.
class Owners {
public:
  /// `detector` must outlive it.
  template <MemoryPolicy Policy>
  Owners(const Detector& detector, const Policy& policy)
      : detector_(&detector), panels_(response::upload_panel_pixels(detector)) {
    using Indexing = decltype(policy.indexing());
    if constexpr (!requires { requires Indexing::slots_are_pixels; }) {
      pixels_ = device::Memory("pixels", policy.slot_count() * sizeof(std::int64_t));
      pixels_.clear();
      response::Launches<Indexing>{policy.indexing(), policy.tile_count(), policy.slot_count(),
                                   panels_.as<const response::PanelPixels>()}
          .list(pixels_.as<std::int64_t>());
    }
  }

  struct Images {
    std::span<const std::int32_t> mask; ///< For each slot: only those that are not 0 count.
    std::optional<Pooling> window;      ///< It needs slots that are pixels.
    std::span<std::int32_t> owners;     ///< For each slot, or each square of the window.
  };

  /// Queues setting one shot's owners. The rows' photons count after the shot's point spread, and
  /// the first of equal rows wins.
  void assign(const render::Table& table, const render::Shoeboxes& shoeboxes, const Images& images,
              device::StagingBuffer& staging) const;

private:
  const Detector* detector_;
  device::Memory panels_;
  device::Memory pixels_; ///< Each slot's flat pixel, unless that is its own number.
};

} // namespace exabragg::finish
