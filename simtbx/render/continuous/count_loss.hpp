// A spot that crosses a pixel in part of a frame loses more counts than its mean rate would. So a
// square's Bragg photons are replaced by the steady ones of which as many are counted, and the
// response then treats them as it does the background. That is exact for spots alone, and to first
// order in the background's own loss.
#pragma once

#include "simtbx/physics/dead_time.hpp"
#include "simtbx/render/continuous/squares.hpp"

namespace exabragg::render {

/// The spots of one square, as they pass.
class PassingSpots {
public:
  EXABRAGG_INLINE PassingSpots(const List& list, Slice entries, Square square)
      : list_(list), entries_(entries), square_(square) {}

  /// The most deviations by which any moves during the frame.
  [[nodiscard]] EXABRAGG_INLINE float fastest() const {
    float speed2 = 0;
    for_each([&](const Transit& spot) { speed2 = physics::greater(speed2, norm2(spot.per_time)); });
    return physics::root(speed2);
  }

  /// The steady photons over the true ones, at a place whose mean rate times the dead time is
  /// `load`.
  [[nodiscard]] EXABRAGG_INLINE float steady_share(float x, float y, DeadTime dead,
                                                   float load) const {
    const Burst burst = burst_at(x, y);
    const float step = (burst.end - burst.begin) * (1.0F / moments);
    std::array<float, moments> rates{};
    for_each([&](const Transit& spot) {
      const Vec3f miss = spot.miss_at(x, y);
      const float below = burst.log_peak - spot.log_peak;
      for (int i = 0; i < moments; ++i) {
        const float time = std::fma(static_cast<float>(i) + 0.5F, step, burst.begin);
        const float miss2 = norm2(multiply_add(time - spot.time, spot.per_time, miss));
        const float rate = physics::decay(physics::greater(std::fma(0.5F, miss2, below), 0.0F));
        rates[i] += time >= spot.begin && time < spot.end ? rate : 0;
      }
    });
    float all = 0;
    for (const float rate : rates) {
      all += rate;
    }
    if (all * step < 1e-20F) {
      return 1;
    }
    const float per_rate = physics::lesser(load * physics::reciprocal(all * step), 1e30F);
    float counted = 0;
    for (const float rate : rates) {
      counted = std::fma(rate, physics::counted_share(dead, per_rate * rate), counted);
    }
    const float share = counted * physics::reciprocal(all);
    return share * physics::correction(dead, share * load);
  }

private:
  /// The rate is taken at so many times. They give a Gaussian's loss to 2 % of itself, wherever the
  /// frame cuts it.
  static constexpr int moments = 12;

  /// The time in which a place gets nearly all its photons.
  struct Burst {
    float begin, end, log_peak;
  };

  [[nodiscard]] EXABRAGG_INLINE Burst burst_at(float x, float y) const {
    using physics::greater, physics::lesser;
    constexpr float fainter = 4; // A spot whose peak is lower by this logarithm is passed over.
    constexpr float reach2 = 11;
    Burst burst{0, 1, -1e30F};
    for_each([&](const Transit& spot) {
      const Vec3f miss = spot.miss_at(x, y);
      const float per_speed2 = physics::reciprocal(greater(norm2(spot.per_time), 1e-6F));
      const float centre = spot.time - dot(miss, spot.per_time) * per_speed2;
      const float nearest = lesser(greater(centre, spot.begin), spot.end);
      const float log_peak =
          spot.log_peak - 0.5F * norm2(multiply_add(nearest - spot.time, spot.per_time, miss));
      const float half = physics::root(physics::square(nearest - centre) + reach2 * per_speed2);
      const Burst own{greater(centre - half, spot.begin), lesser(centre + half, spot.end),
                      log_peak};
      if (log_peak > burst.log_peak + fainter) {
        burst = own;
      } else if (log_peak > burst.log_peak - fainter) {
        burst = {lesser(burst.begin, own.begin), greater(burst.end, own.end),
                 greater(burst.log_peak, log_peak)};
      }
    });
    return burst;
  }

  template <class Use> EXABRAGG_INLINE void for_each(const Use& use) const {
    for (int i = entries_.first; i < entries_.end(); ++i) {
      if (const Entry& entry = list_.entries[i]; entry.square.is(square_)) {
        if (const Spot& spot = list_.spot_of(entry); spot.patches.count > 0) {
          use(spot.transit);
        }
      }
    }
  }

  const List& list_;
  Slice entries_;
  Square square_;
};

/// Changes the first of the sums in the worker's SquareScratch.
template <class Real>
EXABRAGG_CALLED void make_steady(const Worker& worker, const List& list, Slice entries,
                                 Square square, DeadTime dead) {
  // A whole spot's peak load is then 0.4 times this, and it loses under 1e-4 of its photons.
  constexpr float unseen_load = 3e-4F;
  const PassingSpots spots(list, entries, square);
  const auto least =
      static_cast<Real>(unseen_load / physics::greater(dead.share * spots.fastest(), 1e-30F));
  Real* sums = worker.scratch<SquareScratch<Real>>().sums[0].data();
  worker.share(Square::pixels, [&](int i) {
    // Blocks of 4 x 4 pixels keep a GPU's lanes on the same side of the test.
    const int fast = (i & 3) | (i >> 2 & 12);
    const int slow = (i >> 2 & 3) | (i >> 4 & 12);
    if (Real& sum = sums[Blocks::place_of(fast, slow)]; sum > least) {
      sum *= spots.steady_share(static_cast<float>(square.fast() + fast) + 0.5F,
                                static_cast<float>(square.slow() + slow) + 0.5F, dead,
                                static_cast<float>(sum) * dead.share);
    }
  });
}

} // namespace exabragg::render
