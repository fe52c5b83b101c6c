// Background: Σ w P B over the sources, and what is unpolarized. The default mode takes a pixel's
// rays in float32 and B from the table of angles. Where that could be off by more than a few parts
// in a million, it takes float64 rays, as the exact mode always does. The choice depends on the
// pixel alone.
#pragma once

#include "simtbx/device/wide_lanes.hpp"
#include "simtbx/render/angle_table.hpp"
#include "simtbx/render/fluorescence.hpp"
#include "simtbx/render/stage.hpp"

#include <algorithm>
#include <limits>

namespace exabragg::render {

using device::wide::threads_per_row;

/// Whether a shot has a sample point of this number, and is still wanted. All of a GPU's threads
/// queue for the one word that says so, so only slow work reads it, and seldom.
EXABRAGG_INLINE bool has_sample(const ExposedPanel& exposed, int sample) {
  return sample < exposed.exposure.samples() && (sample % 16 != 15 || !exposed.scene.is_stopped());
}

/// The background of so many pixels from float32 rays.
template <int width> class RoughBackground {
public:
  using Values = std::array<float, width>;

  /// These give NaN where float32 will not do. The first is for one sample point and one pencil.
  static EXABRAGG_INLINE Values single(const ExposedPanel& exposed, const PacketOf<width>& packet) {
    return terms(exposed, rays_at(exposed, packet, 0), 0, exposed.exposure.pencils.first);
  }
  static EXABRAGG_INLINE Values summed(const ExposedPanel& exposed, const PacketOf<width>& packet) {
    const Slice pencils = exposed.exposure.pencils;
    // Kahan's compensated sum keeps the error of a million terms to that of one.
    Values sums{};
    Values lost{};
    for (int sample = 0; has_sample(exposed, sample); ++sample) {
      const RaysOf<float, width> rays = rays_at(exposed, packet, sample);
      for (int p = pencils.first; p < pencils.end(); ++p) {
        const Values added = terms(exposed, rays, sample, p);
        each_lane<width>([&](int l) {
          const float term = added[l] - lost[l];
          const float sum = sums[l] + term;
          lost[l] = sum - sums[l] - term;
          sums[l] = sum;
        });
      }
    }
    return sums;
  }

private:
  /// The polarization and the cosine of incidence have absolute errors, of a few 1e-7.
  static constexpr float least_factor = 0.25F;
  /// So has the length of a deflection, next to the beam.
  static constexpr float least_length = 1e-4F;
  /// In attenuation lengths. The air's transmission has so many times the cosine's error.
  static constexpr float longest_air_path = 4;
  /// These keep the weights within float32's range, and leave the beamstop's edge to float64.
  static constexpr float least_weight = 1e-30F;
  static constexpr double greatest_scale = 1e15;

  static EXABRAGG_INLINE RaysOf<float, width> rays_at(const ExposedPanel& exposed,
                                                      const PacketOf<width>& packet, int sample) {
    const Exposure& exposure = exposed.exposure;
    return trace<float>(exposed, packet, sample_point(exposure, sample), scale_of(exposure));
  }

  static EXABRAGG_INLINE float scale_of(const Exposure& exposure) {
    const double scale = exposure.photons_per_electron2 * exposure.molecules;
    return static_cast<float>(scale < greatest_scale ? scale : 0);
  }

  /// Those of the first pencil have the fluorescence too.
  static EXABRAGG_INLINE Values terms(const ExposedPanel& exposed, const RaysOf<float, width>& rays,
                                      int sample, int p) {
    const Exposure& exposure = exposed.exposure;
    const Pencil& pencil = exposed.scene.pencils[p];
    const Vec3f beam = pencil.direction.as<float>();
    Values lengths;
    each_lane<width>([&](int l) { lengths[l] = physics::root(norm2(rays.direction[l] - beam)); });
    const Values intensity = TableReader(exposed.scene, exposure.table, beam).at(lengths);

    const Vec3f electric = pencil.electric.as<float>();
    const Vec3f normal = exposed.panel.normal.as<float>();
    const auto kahn = static_cast<float>(exposure.kahn_factor);
    const auto share = static_cast<float>(pencil.table_share);
    const float least_cosine = physics::greater(
        +least_factor, static_cast<float>(air_opacity(exposed)) * (1 / longest_air_path));
    const physics::UnpolarizedCompton unpolarized = pencil.unpolarized;
    Values photons;
    each_lane<width>([&](int l) {
      const float polarization = physics::polarization(rays.direction[l], beam, electric, kahn);
      const bool precise = (polarization > least_factor) & (lengths[l] > least_length) &
                           (dot(rays.direction[l], normal) > least_cosine) &
                           (rays.weight[l] > least_weight);
      const float value = std::fma(rays.weight[l], unpolarized.at(lengths[l]),
                                   rays.weight[l] * polarization * (share * intensity[l]));
      photons[l] = precise ? value : std::numeric_limits<float>::quiet_NaN();
    });
    if (exposure.lines.count > 0 && p == exposure.pencils.first) {
      add_fluorescence<float>(exposed, sample_point(exposure, sample), rays, scale_of(exposure),
                              photons);
    }
    return photons;
  }
};

/// The background from float64 rays. Lanes that are not `wanted` get no true value.
template <class Real>
EXABRAGG_INLINE PerLane<double> precise_background(const ExposedPanel& exposed,
                                                   const Packet& packet, std::uint64_t wanted) {
  const Exposure& exposure = exposed.exposure;
  PerLane<double> photons{};
  for (int sample = 0; has_sample(exposed, sample); ++sample) {
    const Rays rays = trace<Real>(exposed, packet, sample_point(exposure, sample));
    for (int p = exposure.pencils.first; p < exposure.pencils.end(); ++p) {
      const Pencil& pencil = exposed.scene.pencils[p];
      PerLane<double> lengths;
      PerLane<double> intensity;
      each_lane([&](int l) {
        lengths[l] = norm(rays.direction[l] - pencil.direction);
        intensity[l] = std::numeric_limits<double>::quiet_NaN();
      });
      if (std::is_same_v<Real, float> && pencil.table_share > 0) {
        const auto values =
            TableReader(exposed.scene, exposure.table, pencil.direction).at(lengths);
        each_lane([&](int l) { intensity[l] = pencil.table_share * values[l]; });
      }
      for (int l = 0; l < device::lanes_per_thread; ++l) {
        if (std::isnan(intensity[l]) && (wanted >> l & 1) != 0) {
          intensity[l] = over_spectrum(exposed.scene, exposure, pencil, lengths[l]);
        }
      }
      each_lane([&](int l) {
        photons[l] +=
            exposure.molecules * rays.polarized(l, pencil, exposure.kahn_factor) * intensity[l] +
            exposure.molecules * rays.weight[l] * pencil.unpolarized.at(lengths[l]);
      });
    }
  }
  return photons;
}

/// The same for the fluorescence. Within that loop, it would take more registers than a GPU has.
template <class Real>
EXABRAGG_INLINE PerLane<double> precise_fluorescence(const ExposedPanel& exposed,
                                                     const Packet& packet) {
  const Exposure& exposure = exposed.exposure;
  PerLane<double> photons{};
  for (int sample = 0; exposure.lines.count > 0 && has_sample(exposed, sample); ++sample) {
    const SamplePoint point = sample_point(exposure, sample);
    const Rays rays = trace<Real>(exposed, packet, point);
    PerLane<double> lines{};
    add_fluorescence<Real>(exposed, point, rays,
                           exposure.photons_per_electron2 * exposure.molecules, lines);
    shade<device::lanes_per_thread>(exposure.shadow, rays.direction, lines);
    each_lane([&](int l) { photons[l] += lines[l]; });
  }
  return photons;
}

/// Adds the background to a policy's slots. A row of threads takes a tile, and its threads take the
/// items in turn.
template <class Real, PixelIndexing Indexing> struct AddBackground {
  Scene scene;
  Indexing indexing;
  Queue* queue; ///< Counts the tiles that have been begun.
  std::span<Real> accumulator;

  EXABRAGG_FLAT KOKKOS_FUNCTION void operator()(std::int64_t thread) const {
    const auto number =
        static_cast<std::uint32_t>(static_cast<std::uint64_t>(thread) / threads_per_row);
    const auto place = static_cast<int>(static_cast<unsigned>(thread) % threads_per_row);
    constexpr unsigned counted_together = 256;
    if (place == 0 && number % counted_together == 0) {
      Kokkos::atomic_add(&queue->taken, std::int64_t{counted_together});
    }
    const Tile tile = indexing.tile(number);
    const ExposedPanel exposed{scene, scene.exposures[tile.shot], scene.panels[tile.box.panel]};
    if (exposed.exposure.curves.count == 0 || scene.stopped_on_cpu()) {
      return;
    }
    const Exposure& exposure = exposed.exposure;
    const bool rough = std::is_same_v<Real, float> && exposure.table.for_all;
    const bool usual =
        tile.items == usual_items && exposure.samples() == 1 && exposure.pencils.count == 1;
    for (int first = place; first < tile.items; first += width * threads_per_row) {
      std::uint64_t left = 0;
      if (!rough) {
        left = ~std::uint64_t{0} >> (64 - width);
      } else if (usual) {
        left = add_usual(exposed, tile, width * threads_per_row == usual_items ? place : first);
      } else if (std::max(exposure.samples(), exposure.pencils.count) < 8 || !scene.is_stopped()) {
        for (int l = 0; l < width && first + l * threads_per_row < tile.items; l += summed_width) {
          left |= add_summed(exposed, tile, first + l * threads_per_row) << l;
        }
      }
      if (left != 0 && scene.is_stopped()) {
        return;
      }
      for (int item = first; left != 0 && item < tile.items; item += device::lanes) {
        add_precisely(exposed, tile, item, left & lane_bits);
        left = left >> 1 >> (device::lanes_per_thread - 1);
      }
    }
  }

private:
  static constexpr int usual_items = 256;
  /// A thread has so many float32 rays in hand. They share its setting up, and their steps overlap.
  static constexpr int width =
      std::min(usual_items / threads_per_row, device::lanes_per_thread > 1 ? 64 : 8);
  /// A GPU's registers hold fewer during a sum over sample points and pencils.
  static constexpr int summed_width = device::on_gpu ? 2 : width;
  static constexpr std::uint64_t lane_bits = ~std::uint64_t{0} >> (64 - device::lanes_per_thread);

  template <int count> struct Pixels {
    PacketOf<count> packet;
    std::array<std::int64_t, count> slots;
  };

  /// Lanes beyond the tile's last item repeat it, unless it is known that there are none.
  template <int count, bool full = false>
  [[nodiscard]] EXABRAGG_INLINE Pixels<count> pixels_at(const Tile& tile, int first) const {
    Pixels<count> pixels;
    pixels.packet.count = physics::lesser((tile.items - first - 1) / threads_per_row + 1, count);
    each_lane<count>([&](int l) {
      const int i = first + l * threads_per_row;
      const Item item = indexing.item(tile, full ? i : physics::lesser(i, tile.items - 1));
      pixels.packet.fast[l] = item.fast;
      pixels.packet.slow[l] = item.slow;
      pixels.slots[l] = item.slot;
    });
    return pixels;
  }

  /// These give a bit for each lane that float32 would not do for.
  [[nodiscard]] EXABRAGG_INLINE std::uint64_t add_usual(const ExposedPanel& exposed, Tile tile,
                                                        int first) const {
    tile.items = usual_items; // The compiler then leaves out a policy's code for other sizes.
    const Pixels<width> pixels = pixels_at<width, true>(tile, first);
    return add_numbers(pixels, RoughBackground<width>::single(exposed, pixels.packet), width);
  }
  [[nodiscard]] EXABRAGG_INLINE std::uint64_t add_summed(const ExposedPanel& exposed,
                                                         const Tile& tile, int first) const {
    const Pixels<summed_width> pixels = pixels_at<summed_width>(tile, first);
    return add_numbers(pixels, RoughBackground<summed_width>::summed(exposed, pixels.packet),
                       pixels.packet.count);
  }

  template <int count>
  [[nodiscard]] EXABRAGG_INLINE std::uint64_t
  add_numbers(const Pixels<count>& pixels, const std::array<float, std::size_t{count}>& photons,
              int used) const {
    if (used == count && !std::isnan(device::sum_in_thread(photons))) {
      for (int l = 0; l < count; ++l) {
        device::add_to(accumulator[pixels.slots[l]], static_cast<Real>(photons[l]));
      }
      return 0;
    }
    std::uint64_t left = 0;
    for (int l = 0; l < count; ++l) {
      if (l < used && std::isnan(photons[l])) {
        left |= std::uint64_t{1} << l;
      } else if (l < used) {
        device::add_to(accumulator[pixels.slots[l]], static_cast<Real>(photons[l]));
      }
    }
    return left;
  }

  /// For those of a packet's lanes that have a bit.
  EXABRAGG_INLINE void add_precisely(const ExposedPanel& exposed, const Tile& tile, int first,
                                     std::uint64_t wanted) const {
    if (wanted == 0) {
      return;
    }
    const auto pixels = pixels_at<device::lanes_per_thread>(tile, first);
    const PerLane<double> photons = precise_background<Real>(exposed, pixels.packet, wanted);
    const PerLane<double> lines = precise_fluorescence<Real>(exposed, pixels.packet);
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      if (l < pixels.packet.count && (wanted >> l & 1) != 0) {
        device::add_to(accumulator[pixels.slots[l]], static_cast<Real>(photons[l] + lines[l]));
      }
    }
  }
};

/// Queues the tables and the background, with a queue that no other kernel has used.
template <PixelIndexing Indexing, class Real>
void launch_background(const Work& work, const Indexing& indexing, Queue* queue,
                       std::span<Real> accumulator) {
  constexpr const char* label = "exabragg::background";
  if constexpr (std::is_same_v<Real, float>) {
    const int steps = work.plan.angle_steps;
    const int threads = (steps + Tabulate::steps_per_thread - 1) / Tabulate::steps_per_thread;
    device::launch_range("exabragg::tabulate", threads, Tabulate{work.scene, steps});
  }
  if (work.monitor != nullptr) {
    work.monitor->follow({label, queue, work.tiles.count, false, 1, work.scene.stopped});
  }
  // Sixteen warps then share a multiprocessor. Left alone, nvcc takes registers for only twelve.
  using Threads =
      Kokkos::RangePolicy<device::Space, Kokkos::IndexType<std::int64_t>,
                          Kokkos::Schedule<Kokkos::Dynamic>, Kokkos::LaunchBounds<128, 4>>;
  device::launch_lightly(label,
                         Threads(device::current_space(), 0, work.tiles.count * threads_per_row),
                         AddBackground<Real, detail::Batch<Indexing>>{
                             work.scene, {indexing, work.strides}, queue, accumulator});
}

} // namespace exabragg::render
