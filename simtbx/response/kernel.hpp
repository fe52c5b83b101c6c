// Runs the steps from photons to counts over any memory policy's pixels.
#pragma once

#include "simtbx/response/flaws.hpp"
#include "simtbx/response/steps.hpp"

namespace exabragg::response {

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

  EXABRAGG_INLINE void operator()(const Pixels& pixels) const {
    const std::int64_t number = frame.number_of(pixels.shot);
    PerLane<double> values = expected(frame, pixels, photons);
    detect(frame.noise, number, pixels.flat, values);
    pixels.store(read_out(frame, number, pixels.flat, values), counts);
  }
};

/// Plain Poisson counts of float32 photons, which seldom need float64.
template <bool flawed> struct CountPlainly {
  Frame frame;
  const float* photons;
  Counts counts;

  EXABRAGG_INLINE void operator()(const Pixels& pixels) const {
    const Stream stream{frame.noise.seed, frame.number_of(pixels.shot), pixels.flat};
    PerLane<float> means = pixels.load<float>(photons);
    if constexpr (flawed) {
      apply_flaws(frame, pixels, means);
    }
    PerLane<std::int32_t> values;
    if (PerLane<float> drawn; draw_counts(stream, means, drawn)) {
      const auto saturation = static_cast<std::int32_t>(frame.noise.saturation);
      each_lane(
          [&](int l) { values[l] = lesser(static_cast<std::int32_t>(drawn[l]), saturation); });
    } else {
      PerLane<double> exact_means;
      PerLane<double> exact;
      each_lane([&](int l) { exact_means[l] = means[l]; });
      draw_counts(stream, exact_means, exact);
      values = saturated(frame.noise, exact);
    }
    pixels.store(values, counts);
  }
};

struct Detect {
  Frame frame;
  Reals photons;

  EXABRAGG_INLINE void operator()(const Pixels& pixels) const {
    PerLane<double> values = expected(frame, pixels, photons);
    detect(frame.noise, frame.number, pixels.flat, values);
    pixels.store(values, photons);
  }
};

struct ReadOut {
  Frame frame;
  PixelSet widened;
  Reals signal;
  Counts counts;

  EXABRAGG_INLINE void operator()(const Pixels& pixels) const {
    PerLane<double> values;
    for (int l = 0; l < lanes_per_thread; ++l) {
      values[l] = signal.get(widened.place(pixels.flat[l]));
    }
    pixels.store(read_out(frame, frame.number, pixels.flat, values), counts);
  }
};

/// It takes the place of the counting and the read-out, where the noise has a threshold.
struct Outline {
  double threshold;
  Reals signal; ///< It has a value for each slot or, after a point spread, each pixel of `widened`.
  bool is_spread;
  PixelSet widened;
  Counts counts;

  EXABRAGG_INLINE void operator()(const Pixels& pixels) const {
    for (int l = 0; l < pixels.count; ++l) {
      const std::int64_t slot = pixels.slot[l];
      const double photons = signal.get(is_spread ? widened.place(pixels.flat[l]) : slot);
      counts.values[slot] = photons >= threshold && !counts.hides(slot - pixels.first_slot) ? 1 : 0;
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
  if (const auto& threshold = frame.noise.threshold) {
    launch("exabragg::outline", *this, Outline{*threshold, photons, false, {}, counts}, shots);
  } else if (frame.is_plain() && !photons.exact) {
    const auto* means = static_cast<const float*>(photons.data);
    if (frame.noise.has_flaws()) {
      launch("exabragg::count", *this, CountPlainly<true>{frame, means, counts}, shots);
    } else {
      launch("exabragg::count", *this, CountPlainly<false>{frame, means, counts}, shots);
    }
  } else {
    launch("exabragg::count", *this, Count{frame, photons, counts}, shots);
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
    launch("exabragg::outline", *this, Outline{*threshold, signal, true, widened, counts});
  } else {
    launch("exabragg::read out", *this, ReadOut{frame, widened, signal, counts});
  }
}

} // namespace exabragg::response
