// A thread takes one curve, so its sums repeat bit for bit.
#include "simtbx/refine/curves.hpp"

#include "simtbx/device/kokkos.hpp"
#include "simtbx/device/runtime.hpp"
#include "simtbx/fit/mirror.hpp"
#include "simtbx/model/error.hpp"
#include "simtbx/physics/real_rocking.hpp"
#include "simtbx/physics/rocking.hpp"

#include <cstddef>

namespace exabragg::refine {
namespace {

using physics::greater, physics::lesser, physics::square;

struct Modelled {
  double unit_photons, partiality;
  CorrectionVector derivatives; ///< Those of ln of the photons.
};

template <std::size_t count>
EXABRAGG_INLINE double product(const std::array<double, count>& a,
                               const std::array<double, count>& b) {
  double sum = 0;
  for (std::size_t i = 0; i < count; ++i) {
    sum += a[i] * b[i];
  }
  return sum;
}

EXABRAGG_INLINE Modelled modelled(const Curves& all, const Curve& curve, const Rocking& spot) {
  const Corrections& corrections = curve.corrections;
  const double x = spot.across[0] / curve.unit_per_A;
  const double y = spot.across[1] / curve.unit_per_A;
  const double t = spot.g2 / square(curve.unit_per_A);
  const double per_radius = physics::inverse_root(x * x + y * y + 1e-30);
  const double cos2 = (x * x - y * y) * square(per_radius);
  const double sin2 = 2 * x * y * square(per_radius);
  const double d = spot.domain_share;
  const decltype(corrections.shift) shifts{x, y, t, x * x - y * y, 2 * x * y, x * t, y * t};
  const decltype(corrections.width) widths{d,
                                           1 - d,
                                           t,
                                           d * cos2,
                                           d * sin2,
                                           (1 - d) * cos2,
                                           (1 - d) * sin2,
                                           cos2 * cos2 - sin2 * sin2,
                                           2 * cos2 * sin2,
                                           x,
                                           y};
  const decltype(corrections.skew) skews{1, x * per_radius, y * per_radius};
  const double shift = curve.width_per_A * product(shifts, corrections.shift);
  const double narrowing = physics::decay(product(widths, corrections.width));
  const double skew = product(skews, corrections.skew);
  const double tails = greater(corrections.tails, +physics::least_tails);

  double height = 1e-300;
  double by_shift = 0;
  double by_width = 0;
  double by_tails = 0;
  double by_skew = 0;
  for (std::int64_t i = curve.first_part; i < curve.first_part + curve.part_count; ++i) {
    const CurvePart& part = all.parts[i];
    const double per_width =
        narrowing *
        physics::inverse_root(spot.variance * (1 + spot.mosaic_share * (part.spread2 - 1)) +
                              square<double>(spot.per_k) * part.k_variance + 1e-30);
    const double miss = (spot.per_k * (spot.k_met - part.k) - shift) * per_width;
    const physics::RockingShape shape = physics::rocking_shape(miss, tails, skew);
    const double term = part.weight * per_width * shape.density;
    height += term;
    by_shift -= term * shape.by_miss * per_width;
    by_width -= term * (1 + shape.by_miss * miss);
    by_tails += term * shape.by_tails;
    by_skew += term * shape.by_skew;
  }

  const double by_b_factor = -0.5 * spot.g2;
  Modelled made{spot.photons_per_height * height *
                    std::exp(corrections.log_scale + by_b_factor * corrections.b_factor_A2),
                physics::still_partiality(height, narrowing * spot.peak),
                {1, by_b_factor, by_tails / height}};
  std::size_t place = offsetof(Corrections, shift) / sizeof(double);
  const auto append = [&](const auto& factors, double derivative) {
    for (std::size_t i = 0; i < factors.size(); ++i) {
      made.derivatives[place++] = factors[i] * derivative;
    }
  };
  append(shifts, curve.width_per_A * by_shift / height);
  append(widths, by_width / height);
  append(skews, by_skew / height);
  return made;
}

struct Predict {
  Curves all;
  std::span<PredictedSpot> predicted;

  EXABRAGG_INLINE void operator()(std::int64_t number) const {
    const Curve& curve = all.curves[number];
    for (std::int64_t i = curve.first_spot; i < curve.first_spot + curve.spot_count; ++i) {
      const Modelled spot = modelled(all, curve, all.spots[i]);
      CorrectionVector moved{};
      for (int row = 0; row < correction_count; ++row) {
        for (int column = 0; column < correction_count; ++column) {
          moved[column] += curve.covariance[row][column] * spot.derivatives[row];
        }
      }
      predicted[i] = {static_cast<float>(spot.unit_photons), static_cast<float>(spot.partiality),
                      static_cast<float>(product(moved, spot.derivatives))};
    }
  }
};

struct AddUp {
  Curves all;
  std::span<const Sighting> sightings;
  std::span<CurveSums> sums;

  EXABRAGG_INLINE void operator()(std::int64_t number) const {
    const Curve& curve = all.curves[number];
    CurveSums sum{};
    for (std::int64_t i = curve.first_spot; i < curve.first_spot + curve.spot_count; ++i) {
      const Sighting& seen = sightings[i];
      if (!(seen.intensity > 0)) {
        continue;
      }
      const Modelled spot = modelled(all, curve, all.spots[i]);
      const double mean = spot.unit_photons * seen.intensity;
      const double variance =
          seen.noise + mean * (seen.noise_per_photon + mean * seen.relative_variance);
      const double residual = mean - seen.photons;
      // A doubtful intensity has a long upper tail, in which a spot is no outlier.
      const double limit =
          3 * physics::root(variance) + 4 * mean * lesser<double>(seen.relative_variance, 1);
      const double weight = mean / variance * limit / greater(std::fabs(residual), limit);
      for (int row = 0; row < correction_count; ++row) {
        const double weighted = weight * spot.derivatives[row];
        sum.gradient[row] += weighted * residual;
        for (int column = 0; column < correction_count; ++column) {
          sum.curvature[row][column] += weighted * mean * spot.derivatives[column];
        }
      }
    }
    sums[number] = sum;
  }
};

/// The lists on the device.
class Sent {
public:
  explicit Sent(const Curves& given)
      : all{curves_.send(given.curves), parts_.send(given.parts), spots_.send(given.spots)} {}

private:
  fit::Mirror curves_{"curves"}, parts_{"curves"}, spots_{"rockings"};

public:
  Curves all;
};

void validate(const Curves& given) {
  const auto require_span = [](std::string_view key, std::int64_t first, std::int64_t count,
                               std::size_t size) {
    const auto end = static_cast<double>(size);
    detail::require_within(key, static_cast<double>(first), 0, end);
    detail::require_within(key, static_cast<double>(count), 0, end - static_cast<double>(first));
  };
  for (const Curve& curve : given.curves) {
    require_span("a curve's parts", curve.first_part, curve.part_count, given.parts.size());
    require_span("a curve's spots", curve.first_spot, curve.spot_count, given.spots.size());
  }
}

} // namespace

void predict(const Curves& curves, std::span<PredictedSpot> predicted) {
  validate(curves);
  const std::size_t count = curves.spots.size();
  detail::require_count("the predicted spots", predicted.size(), count, count);
  device::run([&] {
    const Sent sent(curves);
    fit::Mirror found("predicted");
    device::launch_range("exabragg::predict spots", std::ssize(curves.curves),
                         Predict{sent.all, found.zeros<PredictedSpot>(count)});
    std::ranges::copy(found.fetch<PredictedSpot>(count), predicted.begin());
    device::fence();
  });
}

void add_up(const Curves& curves, std::span<const Sighting> sightings, std::span<CurveSums> sums) {
  validate(curves);
  const std::size_t count = curves.curves.size();
  detail::require_count("the sightings", sightings.size(), curves.spots.size(),
                        curves.spots.size());
  detail::require_count("the sums", sums.size(), count, count);
  device::run([&] {
    const Sent sent(curves);
    fit::Mirror seen("sightings");
    fit::Mirror found("sums");
    device::launch_range("exabragg::fit curves", std::ssize(curves.curves),
                         AddUp{sent.all, seen.send(sightings), found.zeros<CurveSums>(count)});
    std::ranges::copy(found.fetch<CurveSums>(count), sums.begin());
    device::fence();
  });
}

} // namespace exabragg::refine
