// Poisson numbers: by inversion for small means, and for the rest by Hörmann's transformed
// rejection (PTRS, 1993). No mean is handed to a normal approximation.
#pragma once

#include "simtbx/response/random.hpp"

namespace exabragg::response {

inline constexpr double least_rejection_mean = 10;
/// A greater mean is taken as this one, which saturates at any gain.
inline constexpr double greatest_mean = 1e18;

/// exp(x), for x from 0 to least_rejection_mean, to 2e-15.
EXABRAGG_INLINE double growth(double x) {
  using physics::square;
  const double root =
      physics::polynomial(x / 32, 1, 1, 1 / 2., 1 / 6., 1 / 24., 1 / 120., 1 / 720., 1 / 5040.,
                          1 / 40320., 1 / 362880., 1 / 3628800., 1 / 39916800., 1 / 479001600.);
  return square(square(square(square(square(root)))));
}

/// Sets `counts` for means below least_rejection_mean, and to 0 for the rest.
EXABRAGG_INLINE void invert(const PerLane<double>& means, const Words& words,
                            PerLane<double>& counts) {
  // What is left of the uniform number, and the probability of k, are both kept times k! exp(mean):
  // that needs no division. Once the first is the smaller, it stays so.
  PerLane<double> mean;
  PerLane<double> left;
  PerLane<double> term;
  each_lane([&](int l) {
    mean[l] = means[l] < least_rejection_mean ? means[l] : 0;
    left[l] = (0.5 + centred(words.a[l]) + centred(words.b[l]) * 0x1p-32) * growth(mean[l]);
    term[l] = 1;
    counts[l] = 0;
  });
  constexpr int most = 64; // Only rounding could take the search this far.
  for (int k = 1; k < most && any_in_thread([&](int l) { return left[l] > term[l]; }); ++k) {
    each_lane([&](int l) {
      counts[l] += left[l] > term[l] ? 1 : 0;
      left[l] = (left[l] - term[l]) * k;
      term[l] *= mean[l];
    });
  }
}

/// ln(n! exp(n) / n^n / √(2πn)): what Stirling's formula leaves out.
EXABRAGG_INLINE float stirling_remainder(float n) {
  const float x = physics::reciprocal(n);
  const float series = x * physics::polynomial(x * x, 1 / 12., -1 / 360., 1 / 1260., -1 / 1680.);
  return n < 2 ? 0.08106147F : series;
}

/// The probability of k >= 0. Its logarithm, k ln(mean) - mean - ln k!, is a small difference of
/// large terms; in this form they cancel on paper, so float32 is good for any mean.
EXABRAGG_INLINE float probability(double k, double mean) {
  const auto n = static_cast<float>(k + 1);
  const auto excess = static_cast<float>(k + 1 - mean);
  const float per_mean = physics::reciprocal(static_cast<float>(mean));
  const float ratio = excess * physics::reciprocal(n + static_cast<float>(mean));
  const float near = excess * ratio + 2 * n * physics::atanh_excess(ratio);
  const float far = n * physics::logarithm(n * per_mean) - excess;
  const float deviance = std::abs(ratio) < 0.25F ? near : far;
  return physics::decay(deviance + stirling_remainder(n)) * per_mean *
         physics::root(n * static_cast<float>(0.5 / pi));
}

/// One try for each lane whose count is still negative. Hörmann's shortcuts to the verdict are left
/// out: among a row of lanes, one nearly always needs the whole test.
EXABRAGG_INLINE void try_candidates(const PerLane<double>& means,
                                    const PerLane<std::uint32_t>& places,
                                    const PerLane<std::uint32_t>& heights,
                                    PerLane<double>& counts) {
  each_lane([&](int l) {
    const double mean = greater(means[l], +least_rejection_mean);
    const float b = 0.931F + 2.53F * physics::root(static_cast<float>(mean));
    const float a = 0.02483F * b - 0.059F;
    // With the published factor alone, the hat is up to 0.6 % too low for means near 14.
    const float area = 1.01F * (1.1239F + 1.1328F * physics::reciprocal(b - 3.4F));
    const double place = centred(places[l]);
    const double margin = 0.5 - std::abs(place);
    const double k = std::floor((2 * a / margin + b) * place + mean + 0.43);
    const float margin_squared = physics::square(static_cast<float>(margin));
    const bool under = uniform(heights[l]) * area * margin_squared <
                       probability(greater(k, 0.0), mean) * (a + b * margin_squared);
    const double verdict = under ? k : -1;
    counts[l] = counts[l] < 0 ? verdict : counts[l];
  });
}

/// Replaces each mean by a Poisson number. A mean that is not positive gives 0.
EXABRAGG_INLINE void poisson(const Stream& stream, PerLane<double>& values) {
  PerLane<double> means;
  each_lane([&](int l) {
    means[l] = lesser(greater(values[l], 0.0), +greatest_mean);
    values[l] = 0;
  });
  if (!any_in_thread([&](int l) { return means[l] > 0; })) {
    return;
  }
  Words words = stream.draw(counting_draw);
  if (any_in_thread([&](int l) { return means[l] < least_rejection_mean; })) {
    invert(means, words, values);
  }
  each_lane([&](int l) { values[l] = means[l] < least_rejection_mean ? values[l] : -1; });
  for (std::uint32_t tries = 0; any_in_thread([&](int l) { return values[l] < 0; }); ++tries) {
    if (tries % 2 == 1) {
      words.a = words.c;
      words.b = words.d;
    } else if (tries > 0) {
      words = stream.draw(counting_draw + tries / 2);
    }
    try_candidates(means, words.a, words.b, values);
  }
}

} // namespace exabragg::response
