#include "simtbx/fit/boxes.hpp"

#include "simtbx/device/worker.hpp"
#include "simtbx/fit/likelihood.hpp"
#include "simtbx/fit/parameters.hpp"

namespace exabragg::fit {
namespace {

using device::Worker;

/// One box of a BoxModel.
struct OpenBox {
  const Worker& worker;
  Box box;
  const Member* members;
  double spot_scale;
  Vec3 plane;

  /// Calls visit(member, basis), where the plane's value is its product with the basis. The
  /// worker's threads share the members.
  template <class Visit> EXABRAGG_INLINE void for_each(const Visit& visit) const {
    for (auto i = static_cast<std::uint32_t>(worker.thread()); i < box.count;
         i += device::worker_threads) {
      const Member member = members[box.first + i];
      visit(member, Vec3{1, member.fast - box.mean_fast, member.slow - box.mean_slow});
    }
  }
};

/// Calls visit(number, box) for the boxes that this worker takes.
template <class Visit>
EXABRAGG_INLINE void take_boxes(const Worker& worker, const BoxModel& model, Tally* tally,
                                const Visit& visit) {
  for (std::int64_t i = 0; (i = worker.take(&tally->taken)) < std::ssize(model.boxes);) {
    visit(i, OpenBox{worker, model.boxes[i], model.members.data(),
                     model.log_spot_scales.empty() ? 1 : std::exp(model.log_spot_scales[i]),
                     model.planes.empty() ? Vec3{} : model.planes[i]});
  }
}

template <class Real> struct Paint {
  BoxModel model;
  Tally* tally;
  std::span<Real> photons;

  EXABRAGG_INLINE void operator()(Worker& worker) const {
    take_boxes(worker, model, tally, [&](std::int64_t /*number*/, const OpenBox& box) {
      box.for_each([&](const Member& member, Vec3 basis) {
        Real& value = photons[member.slot];
        value = static_cast<Real>(box.spot_scale * value + dot(box.plane, basis));
      });
    });
  }
};

template <class Real> struct Score {
  BoxModel model;
  Scoring scoring;
  std::span<const Real> bragg, reference;

  EXABRAGG_INLINE void operator()(Worker& worker) const {
    double loss = 0;
    take_boxes(worker, model, scoring.tally, [&](std::int64_t number, OpenBox box) {
      if (scoring.solves_planes) {
        box.plane = best_plane(box);
      }
      const BoxScore score = score_of(box, !scoring.masked.empty() && scoring.masked[number] != 0);
      loss += score.loss;
      if (worker.thread() == 0 && !scoring.scores.empty()) {
        scoring.scores[number] = score;
      }
    });
    if (worker.thread() == 0) {
      Kokkos::atomic_add(&scoring.tally->loss, loss);
    }
  }

private:
  /// The loss about a plane, to second order.
  struct Quadratic {
    double loss;
    Vec3 slope;
    Mat3 curvature;

    [[nodiscard]] EXABRAGG_INLINE Vec3 step() const {
      return -1.0 * (firm_inverse(curvature) * slope);
    }
  };

  [[nodiscard]] EXABRAGG_INLINE Misfit misfit_of(const Member& member, double photons) const {
    if (scoring.measure == Measure::given) {
      return {0, scoring.slopes[member.slot], 0};
    }
    if (std::isnan(member.photons)) {
      return {};
    }
    if (scoring.measure == Measure::reference) {
      const double expected = reference[member.slot];
      return squares_misfit(photons, expected,
                            physics::greater(expected, +faintest) + scoring.read_variance);
    }
    return scoring.measure == Measure::poisson
               ? poisson_misfit(photons, member.photons)
               : gaussian_misfit(photons, member.photons, scoring.read_variance);
  }

  [[nodiscard]] EXABRAGG_INLINE BoxScore score_of(const OpenBox& box, bool masked) const {
    BoxScore sum{};
    box.for_each([&](const Member& member, Vec3 basis) {
      const double spot = box.spot_scale * bragg[member.slot];
      const Misfit misfit = masked ? Misfit{} : misfit_of(member, spot + dot(box.plane, basis));
      sum.loss += misfit.loss;
      sum.pixels += masked || std::isnan(member.photons) ? 0 : 1;
      sum.by_plane = multiply_add(misfit.slope, basis, sum.by_plane);
      sum.by_log_spot_scale += misfit.slope * spot;
      scoring.slopes[member.slot] = static_cast<float>(box.spot_scale * misfit.slope);
    });
    return {box.worker.sum_over_threads(sum.loss), box.worker.sum_over_threads(sum.pixels),
            box.plane, box.worker.sum_over_threads(sum.by_plane),
            box.worker.sum_over_threads(sum.by_log_spot_scale)};
  }

  [[nodiscard]] EXABRAGG_INLINE Quadratic quadratic_at(const OpenBox& box, Vec3 plane) const {
    Quadratic sum{};
    box.for_each([&](const Member& member, Vec3 basis) {
      const Misfit misfit =
          misfit_of(member, box.spot_scale * bragg[member.slot] + dot(plane, basis));
      const Vec3 row = misfit.curvature * basis;
      sum = {sum.loss + misfit.loss,
             multiply_add(misfit.slope, basis, sum.slope),
             {sum.curvature.x + row, multiply_add(basis.y, row, sum.curvature.y),
              multiply_add(basis.z, row, sum.curvature.z)}};
    });
    return {box.worker.sum_over_threads(sum.loss),
            box.worker.sum_over_threads(sum.slope),
            {box.worker.sum_over_threads(sum.curvature.x),
             box.worker.sum_over_threads(sum.curvature.y),
             box.worker.sum_over_threads(sum.curvature.z)}};
  }

  /// The mean of what the spot leaves, mostly from where it is faint. It is NaN without pixels.
  [[nodiscard]] EXABRAGG_INLINE double rough_level(const OpenBox& box) const {
    double sum = 0;
    double weights = 0;
    box.for_each([&](const Member& member, Vec3 /*basis*/) {
      if (!std::isnan(member.photons)) {
        const double spot = box.spot_scale * bragg[member.slot];
        const double weight = 1 / physics::square(1 + scoring.read_variance + spot);
        sum += weight * (member.photons - spot);
        weights += weight;
      }
    });
    return box.worker.sum_over_threads(sum) / box.worker.sum_over_threads(weights);
  }

  /// By Newton's method, halving a step that goes uphill. Its start depends on no earlier call.
  [[nodiscard]] EXABRAGG_INLINE Vec3 best_plane(const OpenBox& box) const {
    constexpr int most_trials = 60;
    constexpr double settled = 1e-8; // A last step this short, in variances, needs no trial.
    const double level = rough_level(box);
    if (std::isnan(level)) {
      return {};
    }
    Vec3 plane{physics::greater(level, 0.0), 0, 0};
    Vec3 step{};
    double least = HUGE_VAL;
    for (int trial = 0; trial < most_trials; ++trial) {
      const Quadratic quadratic = quadratic_at(box, plane + step);
      if (!(quadratic.loss <= least)) {
        step = 0.5 * step;
        continue;
      }
      least = quadratic.loss;
      plane = plane + step;
      step = quadratic.step();
      if (-dot(step, quadratic.slope) < settled) {
        return plane + step;
      }
    }
    return plane;
  }
};

} // namespace

template <class Real> void paint(const BoxModel& model, Tally* tally, std::span<Real> photons) {
  device::launch_workers<64>("exabragg::paint", Paint<Real>{model, tally, photons});
}

template <class Real>
void score(const BoxModel& model, const Scoring& scoring, std::span<const Real> bragg,
           std::span<const Real> reference) {
  device::launch_workers<128>("exabragg::score", Score<Real>{model, scoring, bragg, reference});
}

template void paint(const BoxModel&, Tally*, std::span<float>);
template void paint(const BoxModel&, Tally*, std::span<double>);
template void score(const BoxModel&, const Scoring&, Given<float>, Given<float>);
template void score(const BoxModel&, const Scoring&, Given<double>, Given<double>);

} // namespace exabragg::fit
