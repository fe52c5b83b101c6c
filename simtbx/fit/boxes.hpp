// The kernels that work box by box: from Bragg photons to the model, its loss and its derivatives.
#pragma once

#include "simtbx/fit/likelihood.hpp"
#include "simtbx/fit/observed.hpp"

namespace exabragg::fit {

/// The model of a pixel is its box's spot scale times its Bragg photons, plus its box's plane.
struct BoxModel {
  std::span<const Box> boxes;
  std::span<const Member> members;
  std::span<const double> log_spot_scales; ///< May be empty.
  std::span<const Vec3> planes;            ///< May be empty.
};

enum class Measure : std::uint8_t {
  likelihood,
  reference, ///< Half the squared distance from a reference model, in its standard deviations.
  given      ///< The caller's own, whose derivatives by the model are given. Masks do not apply.
};

struct BoxScore {
  double loss;
  double pixels; ///< That count.
  Vec3 plane;
  Vec3 by_plane;
  double by_log_spot_scale;
};

struct Scoring {
  Measure measure;
  Likelihood likelihood;
  bool solves_planes;
  std::span<const std::uint8_t> masked; ///< By box; may be empty.
  std::span<float> by_pixel;  ///< Set to the loss's derivative by each slot's Bragg photons.
  std::span<double> losses;   ///< By box.
  std::span<BoxScore> scores; ///< May be empty.
  std::int64_t* taken;        ///< A counter that starts at 0.
};

/// Queues turning Bragg photons into the model, in place.
template <class Real>
void paint(const BoxModel& model, std::int64_t* taken, std::span<Real> photons);

/// Queues the loss. Only Measure::reference reads `reference`.
template <class Real>
void score(const BoxModel& model, const Scoring& scoring, std::span<const Real> bragg,
           std::span<const Real> reference);

} // namespace exabragg::fit
