// From photons to counts, but for the point spread, which comes between detect() and read_out().
#pragma once

#include "simtbx/response/launches.hpp"
#include "simtbx/response/poisson.hpp"

namespace exabragg::response {

/// Multiplies each value by 1 + error × g, or by 0 if that is negative.
EXABRAGG_INLINE void perturb(const Words& words, double error, PerLane<double>& values) {
  each_lane([&](int l) { values[l] *= greater(1 + error * normal(words.a[l], words.b[l]), 0.0); });
}

/// Flicker, counting and calibration.
EXABRAGG_INLINE void detect(const Noise& noise, std::int64_t number,
                            const PerLane<std::int64_t>& pixels, PerLane<double>& values) {
  const Stream stream{noise.seed, number, pixels};
  if (noise.flicker > 0) {
    perturb(stream.draw(flicker_draw), noise.flicker, values);
  }
  poisson(stream, values);
  if (noise.calibration > 0) {
    const Stream fixed{noise.calibration_seed, 0, pixels};
    perturb(fixed.draw(calibration_draw), noise.calibration, values);
  }
}

/// Whole values, kept between 0 and the saturation.
EXABRAGG_INLINE PerLane<std::int32_t> saturated(const Noise& noise, const PerLane<double>& values) {
  const auto saturation = static_cast<double>(noise.saturation);
  PerLane<std::int32_t> counts;
  each_lane([&](int l) {
    counts[l] = static_cast<std::int32_t>(lesser(greater(values[l], 0.0), saturation));
  });
  return counts;
}

/// Gain, offset, read noise, rounding and saturation. A value is rounded up with a probability
/// equal to its fraction. That keeps its mean: rounding to the nearest would erase weak photons
/// that the point spread has shared out.
EXABRAGG_INLINE PerLane<std::int32_t> read_out(const Frame& frame, std::int64_t number,
                                               const PerLane<std::int64_t>& pixels,
                                               PerLane<double> values) {
  const Noise& noise = frame.noise;
  each_lane([&](int l) { values[l] = noise.gain * values[l] + frame.pedestal; });
  if (noise.read_noise > 0 ||
      any_in_thread([&](int l) { return values[l] != std::floor(values[l]); })) {
    const Words words = Stream{noise.seed, number, pixels}.draw(read_out_draw);
    each_lane([&](int l) {
      // Of 21 bits, so that adding it to a whole count is exact.
      const double dither = (static_cast<std::int32_t>(words.c[l] >> 12) + 0.5) * 0x1p-20;
      values[l] =
          std::floor(values[l] + noise.read_noise * normal(words.a[l], words.b[l]) + dither);
    });
  }
  return saturated(noise, values);
}

} // namespace exabragg::response
