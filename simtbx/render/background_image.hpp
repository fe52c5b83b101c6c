// A background that is given as an image: each pixel's photons, times the shot's factor and the
// share that passes the beamstop on the way to the pixel's centre.
#pragma once

#include "simtbx/device/wide_lanes.hpp"
#include "simtbx/render/packet.hpp"
#include "simtbx/render/stage.hpp"

namespace exabragg::render {

/// Adds one image to a policy's slots. A row of threads takes a tile, and its threads take the
/// items in turn.
template <class Real, PixelIndexing Indexing> struct AddImage {
  static constexpr int threads = device::wide::threads_per_row;

  Scene scene;
  detail::Batch<Indexing> indexing;
  std::span<const float> photons; ///< For the slots of one shot.
  int image, image_count;
  std::span<Real> accumulator;

  KOKKOS_FUNCTION void operator()(std::int64_t thread) const {
    const Tile tile = indexing.tile(thread / threads);
    const double scale = scene.image_scales[std::int64_t{tile.shot} * image_count + image];
    const ExposedPanel exposed{scene, scene.exposures[tile.shot], scene.panels[tile.box.panel]};
    const std::int64_t first_slot = tile.shot * indexing.strides.slots;
    for (auto i = static_cast<int>(thread % threads); i < tile.items && scale > 0; i += threads) {
      const Item item = indexing.item(tile, i);
      double value = scale * photons[item.slot - first_slot];
      if (const physics::Shadow& stop = exposed.exposure.shadow; stop.exists()) {
        const Vec3 centre = exposed.point(item.fast + 0.5, item.slow + 0.5, 0);
        value *= stop.passes(physics::ray_to(centre, exposed.panel.normal).direction);
      }
      device::add_to(accumulator[item.slot], static_cast<Real>(value));
    }
  }
};

/// Queues a kernel for each of the work's images, in their order.
template <PixelIndexing Indexing, class Real>
void launch_images(const Work& work, const Indexing& indexing, std::span<Real> accumulator) {
  using Add = AddImage<Real, Indexing>;
  const auto count = static_cast<int>(work.images.size());
  for (int image = 0; image < (work.warm_up ? 1 : count); ++image) {
    const auto photons =
        work.warm_up ? std::span<const float>{} : work.images[image].as<const float>();
    device::launch_range(
        "exabragg::background image", work.tiles.count * Add::threads,
        Add{work.scene, {indexing, work.strides}, photons, image, count, accumulator});
  }
}

} // namespace exabragg::render
