// Runs the steps from photons to counts over any memory policy's pixels.
#pragma once

#include "simtbx/response/steps.hpp"

namespace exabragg::response {

/// The pixels that one thread has in hand. Lanes from `count` on repeat the last.
struct Pixels {
  PerLane<std::int64_t> flat, slot;
  int count;
  int shot;

  template <class Value> [[nodiscard]] EXABRAGG_INLINE PerLane<double> gather(Value value) const {
    PerLane<double> values;
    for (int l = 0; l < lanes_per_thread; ++l) {
      values[l] = value(l);
    }
    return values;
  }
  template <class Target>
  EXABRAGG_INLINE void scatter(const PerLane<double>& values, const Target& target) const {
    for (int l = 0; l < count; ++l) {
      target.set(slot[l], values[l]);
    }
  }
};

/// A row of lanes takes a tile, and calls the body for each handful of its pixels.
template <PixelIndexing Indexing, class Body> struct OverPixels {
  Launches<Indexing> over;
  Body body;

  EXABRAGG_FLAT KOKKOS_FUNCTION void operator()(std::int64_t thread) const {
    const Tile tile = over.indexing.tile(thread / threads_per_row);
    const PanelPixels panel = over.panels[tile.box.panel];
    for (int first = first_lane(thread); first < tile.items; first += device::lanes) {
      Pixels pixels;
      pixels.shot = tile.shot;
      pixels.count = lesser(tile.items - first, +lanes_per_thread);
      each_lane([&](int l) {
        const Item item = over.indexing.item(tile, first + lesser(l, pixels.count - 1));
        pixels.flat[l] = panel.flat(item.slow, item.fast);
        pixels.slot[l] = item.slot;
      });
      body(pixels);
    }
  }
};

template <PixelIndexing Indexing, class Body>
void launch(const std::string& label, const Launches<Indexing>& over, const Body& body) {
  device::launch_range(label, over.tile_count * threads_per_row,
                       OverPixels<Indexing, Body>{over, body});
}

struct List {
  std::span<std::int64_t> flat;

  EXABRAGG_INLINE void operator()(const Pixels& pixels) const {
    for (int l = 0; l < pixels.count; ++l) {
      flat[pixels.slot[l]] = pixels.flat[l];
    }
  }
};

struct Mark {
  PixelSet masked;
  MaskBits bits;

  EXABRAGG_INLINE void operator()(const Pixels& pixels) const {
    for (int l = 0; l < pixels.count; ++l) {
      if (masked.holds(pixels.flat[l])) {
        Kokkos::atomic_fetch_or(&bits[pixels.slot[l] >> 5], 1U << (pixels.slot[l] & 31));
      }
    }
  }
};

struct Count {
  Frame frame;
  Reals photons;
  Counts counts;
  std::int64_t slots; ///< Of one image.

  EXABRAGG_INLINE void operator()(const Pixels& pixels) const {
    const std::int64_t number = frame.numbers.empty() ? frame.number : frame.numbers[pixels.shot];
    PerLane<double> values = pixels.gather([&](int l) { return photons.get(pixels.slot[l]); });
    detect(frame.noise, number, pixels.flat, values);
    read_out(frame, number, pixels.flat, values);
    pixels.scatter(values, Counts{counts.values, counts.masked, pixels.shot * slots});
  }
};

struct Detect {
  Frame frame;
  Reals photons;

  EXABRAGG_INLINE void operator()(const Pixels& pixels) const {
    PerLane<double> values = pixels.gather([&](int l) { return photons.get(pixels.slot[l]); });
    detect(frame.noise, frame.number, pixels.flat, values);
    pixels.scatter(values, photons);
  }
};

struct ReadOut {
  Frame frame;
  PixelSet widened;
  Reals signal;
  Counts counts;

  EXABRAGG_INLINE void operator()(const Pixels& pixels) const {
    PerLane<double> values =
        pixels.gather([&](int l) { return signal.get(widened.place(pixels.flat[l])); });
    read_out(frame, frame.number, pixels.flat, values);
    pixels.scatter(values, counts);
  }
};

/// It takes the place of the counting and the read-out, where the noise has a threshold.
struct Outline {
  double threshold;
  Reals signal; ///< It has a value for each slot or, after a point spread, each pixel of `widened`.
  bool is_spread;
  PixelSet widened;
  Counts counts;
  std::int64_t slots; ///< Of one image.

  EXABRAGG_INLINE void operator()(const Pixels& pixels) const {
    const Counts image{counts.values, counts.masked, pixels.shot * slots};
    for (int l = 0; l < pixels.count; ++l) {
      const std::int64_t slot = pixels.slot[l];
      const double photons = signal.get(is_spread ? widened.place(pixels.flat[l]) : slot);
      image.values[slot] = photons >= threshold && !image.hides(slot) ? 1 : 0;
    }
  }
};

template <PixelIndexing Indexing>
void Launches<Indexing>::list(std::span<std::int64_t> pixels) const {
  launch("exabragg::list pixels", *this, List{pixels});
}

template <PixelIndexing Indexing>
void Launches<Indexing>::mark(PixelSet masked, MaskBits bits) const {
  launch("exabragg::mark masked", *this, Mark{masked, bits});
}

template <PixelIndexing Indexing>
void Launches<Indexing>::count(const Frame& frame, Reals photons, Counts counts) const {
  const std::int64_t shots = std::max<std::int64_t>(std::ssize(frame.numbers), 1);
  const std::int64_t slots = std::ssize(counts.values) / shots;
  const Launches<detail::Batch<Indexing>> all{
      {indexing, {static_cast<std::uint32_t>(tile_count), slots}}, shots * tile_count, panels};
  if (const auto& threshold = frame.noise.threshold) {
    launch("exabragg::outline", all, Outline{*threshold, photons, false, {}, counts, slots});
  } else {
    launch("exabragg::count", all, Count{frame, photons, counts, slots});
  }
}

template <PixelIndexing Indexing>
void Launches<Indexing>::detect(const Frame& frame, Reals photons) const {
  if (!frame.noise.threshold) {
    launch("exabragg::detect", *this, Detect{frame, photons});
  }
}

template <PixelIndexing Indexing>
void Launches<Indexing>::read_out(const Frame& frame, PixelSet widened, Reals signal,
                                  Counts counts) const {
  if (const auto& threshold = frame.noise.threshold) {
    launch("exabragg::outline", *this, Outline{*threshold, signal, true, widened, counts, 0});
  } else {
    launch("exabragg::read out", *this, ReadOut{frame, widened, signal, counts});
  }
}

} // namespace exabragg::response
