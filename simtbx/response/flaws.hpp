// What an imperfect detector makes of the photons that it expects, before they are counted.
#pragma once

#include "simtbx/physics/dead_time.hpp"
#include "simtbx/response/pixels.hpp"
#include "simtbx/response/poisson.hpp"

namespace exabragg::response {

/// For photons that come steadily.
EXABRAGG_INLINE void lose_counts(DeadTime dead, PerLane<float>& means) {
  if (!dead.corrected && dead.paralysable) {
    each_lane([&](int l) { means[l] *= physics::decay(dead.share * means[l]); });
  } else if (!dead.corrected) {
    each_lane([&](int l) { means[l] *= physics::reciprocal(1 + dead.share * means[l]); });
  } else if (dead.paralysable && any_in_thread([&](int l) { return dead.share * means[l] > 1; })) {
    // Past the top of the curve, the correction takes a high rate for a low one.
    for (float& mean : means) {
      if (const float load = dead.share * mean; load > 1) {
        const float share = physics::counted_share(dead, load);
        mean *= share * physics::correction(dead, share * load);
      }
    }
  }
}

/// Count loss, the smooth calibration and hot pixels.
EXABRAGG_INLINE void apply_flaws(const Frame& frame, const Pixels& pixels, PerLane<float>& means) {
  const Noise& noise = frame.noise;
  if (noise.dead_time.share > 0) {
    lose_counts(noise.dead_time, means);
  }
  if (!frame.flaws.empty()) {
    const PerLane<int> flaws = pixels.load<int>(frame.flaws.data(), pixels.first_slot);
    const float error = noise.correlated_calibration;
    const float hot = noise.hot_photons;
    // In one loop, g++ would make branches of the choices and leave it scalar.
    PerLane<float> factors;
    PerLane<float> dark;
    each_lane([&](int l) { factors[l] = efficiency_of(flaws[l], error); });
    each_lane([&](int l) { dark[l] = is_hot(flaws[l]) ? hot : 0.0F; });
    each_lane([&](int l) { means[l] = std::fma(means[l], factors[l], dark[l]); });
  }
}

/// The pixels' photons, with the frame's flaws. Those are applied in float32 in either mode.
EXABRAGG_INLINE PerLane<double> expected(const Frame& frame, const Pixels& pixels, Reals photons) {
  PerLane<double> values = pixels.load(photons);
  if (frame.noise.has_flaws()) {
    PerLane<float> means;
    each_lane([&](int l) { means[l] = static_cast<float>(lesser(values[l], +greatest_mean)); });
    apply_flaws(frame, pixels, means);
    each_lane([&](int l) { values[l] = means[l]; });
  }
  return values;
}

} // namespace exabragg::response
