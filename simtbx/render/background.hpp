// Background: Σ w P B over the sources. For one direction of the beam, the sum over its spectrum
// depends on the angle alone, so the default mode tabulates it for each shot. A step of the table
// in which a straight line could be off by more than its tolerance is marked, and pixels that fall
// there sum the spectrum themselves, as all do in the exact mode.
#pragma once

#include "simtbx/model/search.hpp"
#include "simtbx/render/packet.hpp"

#include <type_traits>

namespace exabragg::render {

/// Calls visit(weight, piece, stol, k) for each curve and channel, at a deflection of `length`.
template <class Visit>
EXABRAGG_INLINE void for_each_curve_point(const Scene& scene, const Exposure& exposure,
                                          Slice channels, double length, const Visit& visit) {
  for (int c = exposure.curves.first; c < exposure.curves.end(); ++c) {
    const Curve& curve = scene.curves[c];
    const auto pieces = scene.pieces.subspan(curve.pieces.first, curve.pieces.count);
    int piece = 0;
    for (int i = channels.first; i < channels.end(); ++i) {
      const Channel& channel = scene.channels[i];
      const double stol = 0.5 * length * channel.k;
      // Channels rise in k, so most share the last one's piece, or have the next.
      const auto reached = [&](int p) { return p < curve.pieces.count && pieces[p].start <= stol; };
      if (reached(piece + 1)) {
        piece = reached(piece + 2) ? last_where(curve.pieces.count, reached) : piece + 1;
      }
      visit(curve.share * channel.weight, pieces[piece], stol, channel.k);
    }
  }
}

/// Fills the shots' AngleTables.
struct Tabulate {
  static constexpr double tolerance = 5e-6;

  Scene scene;

  EXABRAGG_INLINE void operator()(std::int64_t place) const {
    const Exposure& exposure =
        scene.exposures[last_where(static_cast<int>(scene.exposures.size()), [&](int shot) {
          return scene.exposures[shot].table.steps.first <= place;
        })];
    const auto step = static_cast<double>(place - exposure.table.steps.first);
    const double width = 1 / exposure.table.steps_per_unit;
    const Node low = node(exposure, step * width);
    const Node high = node(exposure, (step + 1) * width);
    const double error_bound = width / 4 * (high.bending - low.bending);
    const bool straight = error_bound <= tolerance * physics::lesser(low.value, high.value);
    scene.angle_steps[place] = {straight ? static_cast<float>(low.value) : -1,
                                static_cast<float>(high.value - low.value)};
  }

private:
  struct Node {
    double value, bending;
  };

  [[nodiscard]] EXABRAGG_INLINE Node node(const Exposure& exposure, double length) const {
    Node sum{};
    for_each_curve_point(
        scene, exposure, scene.pencils[exposure.table.pencil].channels, length,
        [&](double weight, const physics::CurvePiece& piece, double stol, double k) {
          sum.value = std::fma(weight, piece.intensity(stol), sum.value);
          sum.bending = std::fma(weight * 0.5 * k, piece.bending(stol), sum.bending);
        });
    return sum;
  }
};

template <class Real> class BackgroundTerms {
public:
  static constexpr const char* label = "exabragg::background";
  static constexpr bool culled = false;
  static constexpr bool costly = false;
  static constexpr int registers = 64;

  EXABRAGG_INLINE explicit BackgroundTerms(Worker& worker) : worker_(worker) {}

  EXABRAGG_INLINE void add(const ExposedPanel& exposed, const Packet& packet,
                           PerLane<double>& photons) const {
    const Exposure& exposure = exposed.exposure;
    for (int sample = 0; goes_on(worker_, exposed, sample); ++sample) {
      const Rays rays = trace<Real>(exposed, packet, sample_point(exposure, sample));
      for (int p = exposure.pencils.first; p < exposure.pencils.end(); ++p) {
        const Pencil& pencil = exposed.scene.pencils[p];
        const PerLane<double> intensity = over_spectrum(exposed, rays, pencil);
        each_lane([&](int l) {
          photons[l] +=
              exposure.molecules * rays.polarized(l, pencil, exposure.kahn_factor) * intensity[l];
        });
      }
    }
  }

private:
  [[nodiscard]] EXABRAGG_INLINE PerLane<double>
  over_spectrum(const ExposedPanel& exposed, const Rays& rays, const Pencil& pencil) const {
    PerLane<double> length;
    PerLane<double> intensity;
    each_lane([&](int l) {
      length[l] = norm(rays.direction[l] - pencil.direction);
      intensity[l] = -1;
    });
    if (std::is_same_v<Real, float> && pencil.table_share > 0) {
      const AngleTable table = exposed.exposure.table;
      const AngleStep* steps = &exposed.scene.angle_steps[table.steps.first];
      each_lane([&](int l) {
        const double place = length[l] * table.steps_per_unit;
        const int step = physics::lesser(static_cast<int>(place), table.steps.count - 1);
        const auto beyond = static_cast<float>(place - step);
        const float value = steps[step].value;
        const float line = std::fma(beyond, steps[step].rise, value);
        intensity[l] = pencil.table_share * (((value >= 0) & (beyond <= 1)) != 0 ? line : -1.0F);
      });
      if (!worker_.any([&](int l) { return intensity[l] < 0; })) {
        return intensity;
      }
    }
    for (int l = 0; l < device::lanes_per_thread; ++l) {
      if (intensity[l] < 0) {
        double sum = 0;
        for_each_curve_point(exposed.scene, exposed.exposure, pencil.channels, length[l],
                             [&](double weight, const physics::CurvePiece& piece, double stol,
                                 double) { sum = std::fma(weight, piece.intensity(stol), sum); });
        intensity[l] = sum;
      }
    }
    return intensity;
  }

  const Worker& worker_;
};

} // namespace exabragg::render
