// Poisson numbers: by inversion for small means, and for the rest by Hörmann's transformed
// rejection (PTRS, 1993). No mean is handed to a normal approximation.
//
// Float64 defines the numbers. Float32 is tried first, and keeps a bound on its rounding errors: if
// they could have changed a number, which is rare, float64 draws it again.
#pragma once

#include "simtbx/response/random.hpp"

namespace exabragg::response {

inline constexpr double least_rejection_mean = 10;
/// A greater mean is taken as this one, which saturates at any gain.
inline constexpr double greatest_mean = 1e18;
/// Beyond this mean, float32 would too often be in doubt.
inline constexpr float greatest_float32_mean = 1e6;

/// For each lane, the least distance by which a decision was safe from float32's rounding. It is
/// negative where one was not.
template <class Real> using Clearance = PerLane<Real>;

/// exp(x), for x from 0 to least_rejection_mean: to 2e-15, or in float32 to 7e-7.
EXABRAGG_INLINE double growth(double x) {
  using physics::square;
  const double root =
      physics::polynomial(x / 32, 1, 1, 1 / 2., 1 / 6., 1 / 24., 1 / 120., 1 / 720., 1 / 5040.,
                          1 / 40320., 1 / 362880., 1 / 3628800., 1 / 39916800., 1 / 479001600.);
  return square(square(square(square(square(root)))));
}
EXABRAGG_INLINE float growth(float x) {
  return physics::power_of_two(static_cast<float>(physics::log2_e) * x);
}

template <int k> inline constexpr double factorial = k * factorial<k - 1>;
template <> inline constexpr double factorial<0> = 1;

/// The search for the count at which the Poisson probabilities add up to a uniform number. All are
/// kept times exp(mean).
template <class Real> struct Inversion {
  /// Only rounding, or in float32 a number that is in doubt, could take the search this far.
  static constexpr int most_terms = sizeof(Real) == sizeof(float) ? 33 : 65;
  using Bits = std::conditional_t<sizeof(Real) == sizeof(float), std::uint32_t, std::uint64_t>;

  PerLane<Real> mean, power;
  PerLane<Real> left;    ///< Of the uniform number.
  PerLane<Real> nearest; ///< The least size that `left` has had.
  PerLane<Bits> surplus; ///< How many terms have left it negative.

  template <int k> EXABRAGG_INLINE void subtract_term(int l) {
    constexpr auto factor = static_cast<Real>(-1 / factorial<k>);
    power[l] *= mean[l];
    left[l] = std::fma(factor, power[l], left[l]);
    nearest[l] = lesser(nearest[l], std::fabs(left[l]));
    surplus[l] += std::bit_cast<Bits>(left[l]) >> (8 * sizeof(Bits) - 1);
  }

  /// Subtracts terms from the k-th on, until no lane has anything left. Gives the number of the
  /// first that it did not need.
  template <int k> EXABRAGG_INLINE int subtract_terms() {
    each_lane([&](int l) {
      subtract_term<k>(l);
      subtract_term<k + 1>(l);
      subtract_term<k + 2>(l);
      subtract_term<k + 3>(l);
    });
    if constexpr (k + 4 < most_terms) {
      if (any_in_thread([&](int l) { return left[l] >= 0; })) {
        return subtract_terms<k + 4>();
      }
    }
    return k + 4;
  }
};

/// Sets `counts` for means below least_rejection_mean, and to 0 for the rest.
template <class Real>
EXABRAGG_INLINE void invert(const PerLane<Real>& means, const Words& words, PerLane<Real>& counts,
                            Clearance<Real>& clearance) {
  // As shares of exp(mean), float32 errs by 1e-7 in the uniform number, 8e-7 in its product with
  // growth(), 6e-7 in the terms and 7e-7 in their subtraction.
  constexpr Real rounding = 3e-6F;
  Inversion<Real> search;
  each_lane([&](int l) {
    search.mean[l] = means[l] < Real(least_rejection_mean) ? means[l] : 0;
    const Real whole = growth(search.mean[l]);
    search.left[l] = std::fma(fine_uniform<Real>(words.a[l], words.b[l]), whole, Real(-1));
    search.power[l] = 1;
    search.nearest[l] = std::fabs(search.left[l]);
    search.surplus[l] = search.left[l] < 0 ? 1 : 0;
    clearance[l] = -rounding * whole;
  });
  const int terms = search.template subtract_terms<1>();
  each_lane([&](int l) {
    counts[l] = static_cast<Real>(terms - static_cast<int>(search.surplus[l]));
    clearance[l] += search.nearest[l];
  });
}

/// ln(n! exp(n) / n^n / √(2πn)): what Stirling's formula leaves out.
EXABRAGG_INLINE float stirling_remainder(float n) {
  const float x = physics::reciprocal(n);
  const float series = x * physics::polynomial(x * x, 1 / 12., -1 / 360., 1 / 1260., -1 / 1680.);
  return n < 2 ? 0.08106147F : series;
}

/// The probabilities of counts k >= 0. The logarithm of one, k ln(mean) - mean - ln k!, is a small
/// difference of large terms; in this form they cancel on paper, so float32 is good for any mean.
template <class Real>
EXABRAGG_INLINE PerLane<float> probabilities(const PerLane<Real>& k, const PerLane<Real>& means,
                                             const PerLane<float>& per_mean) {
  // In short loops, a CPU overlaps the steps of several vectors.
  PerLane<float> n;
  PerLane<float> excess;
  PerLane<float> ratio;
  PerLane<float> values;
  each_lane([&](int l) {
    n[l] = static_cast<float>(k[l] + 1);
    excess[l] = static_cast<float>(k[l] + 1 - means[l]);
    ratio[l] = excess[l] * physics::reciprocal(n[l] + static_cast<float>(means[l]));
  });
  each_lane([&](int l) { values[l] = n[l] * physics::logarithm(n[l] * per_mean[l]) - excess[l]; });
  each_lane([&](int l) {
    const float near = excess[l] * ratio[l] + 2 * n[l] * physics::atanh_excess(ratio[l]);
    values[l] = (std::abs(ratio[l]) < 0.25F ? near : values[l]) + stirling_remainder(n[l]);
  });
  each_lane([&](int l) {
    values[l] = physics::decay(values[l]) * per_mean[l] *
                physics::root(n[l] * static_cast<float>(0.5 / pi));
  });
  return values;
}

/// Hörmann's hat over each lane's distribution.
template <class Real> class Hat {
public:
  EXABRAGG_INLINE explicit Hat(const PerLane<Real>& means) {
    each_lane([&](int l) {
      mean_[l] = lesser(greater(means[l], Real(least_rejection_mean)), Real(greatest_mean));
      whole_[l] = std::floor(mean_[l]);
      per_mean_[l] = physics::reciprocal(static_cast<float>(mean_[l]));
      b_[l] = 0.931F + 2.53F * physics::root(static_cast<float>(mean_[l]));
      a_[l] = 0.02483F * b_[l] - 0.059F;
      // With the published factor alone, the hat is up to 0.6 % too low for means near 14.
      area_[l] = 1.01F * (1.1239F + 1.1328F * physics::reciprocal(b_[l] - 3.4F));
    });
  }

  /// Tries candidates until no count is negative. A draw has the words for two.
  EXABRAGG_INLINE void reject(const Stream& stream, Words& words, PerLane<Real>& counts,
                              Clearance<Real>& clearance) const {
    const auto unfinished = [&] { return any_in_thread([&](int l) { return counts[l] < 0; }); };
    for (std::uint32_t draw = counting_draw + 1;; ++draw) {
      try_candidates(words.a, words.b, counts, clearance);
      if (!unfinished()) {
        return;
      }
      try_candidates(words.c, words.d, counts, clearance);
      if (!unfinished()) {
        return;
      }
      stream.draw(draw, words);
    }
  }

private:
  /// One try for each lane whose count is still negative. Hörmann's shortcuts to the verdict are
  /// left out: among a row of lanes, one nearly always needs the whole test. Given the candidate,
  /// the verdict is the same in both precisions.
  EXABRAGG_INLINE void try_candidates(const PerLane<std::uint32_t>& places,
                                      const PerLane<std::uint32_t>& heights, PerLane<Real>& counts,
                                      Clearance<Real>& clearance) const {
    constexpr Real rounding = 6e-7F; // Ten roundings of float32.
    PerLane<Real> k;
    PerLane<float> margin_squared;
    PerLane<float> height;
    each_lane([&](int l) {
      const Real margin = from_nearer_end<Real>(places[l]);
      const Real slope = std::fma(Real(2 * a_[l]), physics::reciprocal(margin), Real(b_[l]));
      const Real offset =
          std::fma(slope, centred<Real>(places[l]), mean_[l] - whole_[l] + Real(0.43));
      const Real steps = std::floor(offset);
      const Real spare = std::fma(-rounding, std::fabs(offset), Real(0.5) - 2 * rounding) -
                         std::fabs(offset - steps - Real(0.5));
      clearance[l] = lesser(clearance[l], counts[l] < 0 ? spare : 1);
      k[l] = whole_[l] + steps;
      margin_squared[l] = physics::square(static_cast<float>(margin));
      height[l] = uniform(heights[l]) * area_[l] * margin_squared[l];
    });
    PerLane<Real> possible;
    each_lane([&](int l) { possible[l] = greater(k[l], Real(0)); });
    const PerLane<float> chances = probabilities(possible, mean_, per_mean_);
    each_lane([&](int l) {
      const bool under = height[l] < chances[l] * (a_[l] + b_[l] * margin_squared[l]);
      counts[l] = (under & (counts[l] < 0)) != 0 ? k[l] : counts[l];
    });
  }

  PerLane<Real> mean_, whole_;
  PerLane<float> per_mean_, a_, b_, area_;
};

/// Sets each count to a Poisson number; a mean that is not positive gives 0. Float32 gives false
/// unless all its numbers are sure to be those of float64.
template <class Real>
EXABRAGG_INLINE bool draw_counts(const Stream& stream, const PerLane<Real>& given,
                                 PerLane<Real>& counts) {
  constexpr bool rough = sizeof(Real) == sizeof(float);
  if (!any_in_thread([&](int l) { return given[l] > 0; })) {
    each_lane([&](int l) { counts[l] = 0; });
    return true;
  }
  PerLane<Real> means;
  each_lane([&](int l) { means[l] = greater(given[l], Real(0)); });
  const auto is_small = [&](int l) { return means[l] < Real(least_rejection_mean); };
  const bool all_small = !any_in_thread([&](int l) { return !is_small(l); });
  Words words = stream.draw(counting_draw);
  Clearance<Real> clearance;
  if (all_small || any_in_thread(is_small)) {
    invert(means, words, counts, clearance);
  } else {
    each_lane([&](int l) { counts[l] = clearance[l] = 1; });
  }
  if (!all_small) {
    if (rough && any_in_thread([&](int l) { return means[l] > greatest_float32_mean; })) {
      return false;
    }
    each_lane([&](int l) { counts[l] = is_small(l) ? counts[l] : -1; });
    Hat<Real>(means).reject(stream, words, counts, clearance);
  }
  return !rough || !any_in_thread([&](int l) { return clearance[l] < 0; });
}

/// Replaces each mean by a Poisson number.
EXABRAGG_INLINE void poisson(const Stream& stream, PerLane<double>& values) {
  PerLane<float> rounded;
  PerLane<float> counts;
  each_lane([&](int l) { rounded[l] = static_cast<float>(lesser(values[l], +greatest_mean)); });
  if (!any_in_thread([&](int l) { return rounded[l] != values[l]; }) &&
      draw_counts(stream, rounded, counts)) {
    each_lane([&](int l) { values[l] = counts[l]; });
  } else {
    const PerLane<double> means = values;
    draw_counts(stream, means, values);
  }
}

} // namespace exabragg::response
