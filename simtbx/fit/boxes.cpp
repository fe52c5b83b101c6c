#include "simtbx/fit/boxes.hpp"

#include "simtbx/fit/box_solver.hpp"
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
EXABRAGG_INLINE void take_boxes(const Worker& worker, const BoxModel& model, std::int64_t* taken,
                                const Visit& visit) {
  for (std::int64_t i = 0; (i = worker.take(taken)) < std::ssize(model.boxes);) {
    visit(i, OpenBox{worker, model.boxes[i], model.members.data(),
                     model.log_spot_scales.empty() ? 1 : std::exp(model.log_spot_scales[i]),
                     model.planes.empty() ? Vec3{} : model.planes[i]});
  }
}

template <class Real> struct Paint {
  BoxModel model;
  std::int64_t* taken;
  std::span<Real> photons;

  EXABRAGG_INLINE void operator()(Worker& worker) const {
    take_boxes(worker, model, taken, [&](std::int64_t /*number*/, const OpenBox& box) {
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
    take_boxes(worker, model, scoring.taken, [&](std::int64_t number, OpenBox box) {
      if (scoring.solves_planes) {
        const Solvable solvable{*this, box};
        box.plane = BoxSolver<Solvable>(worker, solvable).solve().plane;
      }
      const BoxScore score = score_of(box, !scoring.masked.empty() && scoring.masked[number] != 0);
      if (worker.thread() == 0) {
        scoring.losses[number] = score.loss;
        if (!scoring.scores.empty()) {
          scoring.scores[number] = score;
        }
      }
    });
  }

private:
  struct Pixel : BoxPixel {
    std::uint32_t slot;
  };

  /// A box as the solver sees it. Its spot is held.
  struct Solvable {
    using Pixel = Score::Pixel;
    static constexpr bool has_factor = false;
    static constexpr double settled = 1e-8; // Callers may take differences of the loss.

    const Score& score;
    const OpenBox& box;

    template <class Visit> EXABRAGG_INLINE void for_each(const Visit& visit) const {
      box.for_each([&](const Member& member, Vec3 basis) {
        if (!std::isnan(member.photons)) {
          visit(score.pixel_of(box, member, basis));
        }
      });
    }
    [[nodiscard]] EXABRAGG_INLINE Misfit misfit(const Pixel& pixel, double photons) const {
      return score.misfit_of(pixel, photons);
    }
  };

  [[nodiscard]] EXABRAGG_INLINE Pixel pixel_of(const OpenBox& box, const Member& member,
                                               Vec3 basis) const {
    return {{member.photons, box.spot_scale * bragg[member.slot], 0, basis}, member.slot};
  }

  [[nodiscard]] EXABRAGG_INLINE Misfit misfit_of(const Pixel& pixel, double photons) const {
    if (scoring.measure == Measure::given) {
      return {0, scoring.by_pixel[pixel.slot], 0};
    }
    if (std::isnan(pixel.observed)) {
      return {};
    }
    if (scoring.measure == Measure::reference) {
      const double expected = reference[pixel.slot];
      return squares_misfit(photons, expected,
                            physics::greater(expected, +faintest) +
                                scoring.likelihood.read_variance);
    }
    return scoring.likelihood.misfit(photons, pixel.observed);
  }

  [[nodiscard]] EXABRAGG_INLINE BoxScore score_of(const OpenBox& box, bool masked) const {
    BoxScore sum{};
    box.for_each([&](const Member& member, Vec3 basis) {
      const Pixel pixel = pixel_of(box, member, basis);
      const Misfit misfit =
          masked ? Misfit{} : misfit_of(pixel, pixel.held + dot(box.plane, basis));
      sum.loss += misfit.loss;
      sum.pixels += masked || std::isnan(member.photons) ? 0 : 1;
      sum.by_plane = multiply_add(misfit.derivative, basis, sum.by_plane);
      sum.by_log_spot_scale += misfit.derivative * pixel.held;
      scoring.by_pixel[member.slot] = static_cast<float>(box.spot_scale * misfit.derivative);
    });
    return {box.worker.sum_over_threads(sum.loss), box.worker.sum_over_threads(sum.pixels),
            box.plane, box.worker.sum_over_threads(sum.by_plane),
            box.worker.sum_over_threads(sum.by_log_spot_scale)};
  }
};

} // namespace

template <class Real>
void paint(const BoxModel& model, std::int64_t* taken, std::span<Real> photons) {
  device::launch_workers<64>("exabragg::paint", Paint<Real>{model, taken, photons});
}

template <class Real>
void score(const BoxModel& model, const Scoring& scoring, std::span<const Real> bragg,
           std::span<const Real> reference) {
  device::launch_workers<128>("exabragg::score", Score<Real>{model, scoring, bragg, reference});
}

template void paint(const BoxModel&, std::int64_t*, std::span<float>);
template void paint(const BoxModel&, std::int64_t*, std::span<double>);
template void score(const BoxModel&, const Scoring&, Given<float>, Given<float>);
template void score(const BoxModel&, const Scoring&, Given<double>, Given<double>);

} // namespace exabragg::fit
