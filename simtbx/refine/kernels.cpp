// A worker takes one block at a time, and so needs no atomic sums: results repeat bit for bit. For
// each spot it sums the patches into a profile, and fits the box. For the derivatives it then makes
// the patches again in dual numbers, and takes each pixel's derivative back to the variables.
#include "simtbx/refine/kernels.hpp"

#include "simtbx/fit/patch_derivatives.hpp"
#include "simtbx/refine/curvature.hpp"
#include "simtbx/refine/followed_spot.hpp"
#include "simtbx/refine/spot_box.hpp"

namespace exabragg::refine {
namespace {

using fit::value_of;
using physics::Patch;

/// Sets the scratch's profile, whose sum over the whole panel is 1, and gives the patches' mass.
EXABRAGG_CALLED double paint_profile(const Worker& worker, const FollowedSpot& followed,
                                     Grid grid) {
  float* profile = worker.scratch<Scratch>().profile.data();
  worker.share(grid.padded(), [&](int pixel) { profile[pixel] = 0; });
  double mass = 0;
  if (followed.is_followed()) {
    followed.for_each<double>([&](const Patch<double>& made) {
      mass += made.mass;
      with_share_of(made, [&](const Patch<double>& patch, const auto& share) {
        const Vector<float> at = Vec3{patch.x, patch.y, patch.mass}.as<float>();
        spots::with_formula(share, [&](const auto& share_at) {
          grid.for_each_near(worker, patch, [&](int pixel, int /*l*/, float x, float y) {
            profile[pixel] = std::fma(at.z, share_at(x - at.x, y - at.y), profile[pixel]);
          });
        });
      });
    });
  }
  mass = mass > 1e-20 ? mass : 0;
  const auto per_mass = static_cast<float>(mass > 0 ? 1 / mass : 0);
  worker.share(grid.padded(), [&](int pixel) { profile[pixel] *= per_mass; });
  return mass;
}

/// The derivatives of the pixels' loss by a patch's members, for a mass of 1.
EXABRAGG_CALLED physics::ShareDerivatives derivatives_by_patch(const Worker& worker, Grid grid,
                                                               const Patch<double>& made) {
  const float* by_pixel = worker.scratch<Scratch>().by_pixel.data();
  Patch<PerLane<float>> sums{};
  with_share_of(made, [&](const Patch<double>& patch, const auto& share) {
    const auto x0 = static_cast<float>(patch.x);
    const auto y0 = static_cast<float>(patch.y);
    spots::with_formula(share, [&](const auto& share_at) {
      grid.for_each_near(worker, patch, [&](int pixel, int l, float x, float y) {
        sums.mass[l] += by_pixel[pixel] * share_at(x - x0, y - y0);
      });
    });
    grid.for_each_near(worker, patch, [&](int pixel, int l, float x, float y) {
      fit::add_derivatives(sums, l, by_pixel[pixel], share.derivatives(x - x0, y - y0));
    });
  });
  return fit::sum_over_lanes(worker, sums);
}

/// Adds a spot's derivatives and curvature. `by_log_photons` is the derivative of its pixels' loss.
EXABRAGG_CALLED void add_derivatives(const Worker& worker, const FollowedSpot& followed, Grid grid,
                                     const fit::BoxSolution& solution, double by_log_photons,
                                     Sums& sums) {
  Patch<Dual> raw{Dual(0), Dual(0), Dual(0), Dual(0), Dual(0), Dual(0)};
  std::array<double, Dual::derivative_count> by_pixels{};
  followed.for_each<Dual>([&](const Patch<Dual>& patch) {
    const Patch<double> value = value_of(patch);
    const physics::ShareDerivatives by = derivatives_by_patch(worker, grid, value);
    Dual::each_derivative([&](int i) { by_pixels[i] += fit::chained(by, patch, value.mass, i); });
    const Dual x = patch.mass * patch.x;
    const Dual y = patch.mass * patch.y;
    raw = {raw.mass + patch.mass,
           raw.x + x,
           raw.y + y,
           fma(x, patch.x, fma(patch.mass, patch.xx, raw.xx)),
           fma(x, patch.y, fma(patch.mass, patch.xy, raw.xy)),
           fma(y, patch.y, fma(patch.mass, patch.yy, raw.yy))};
  });
  const Dual per_mass = reciprocal(raw.mass);
  const Dual x = per_mass * raw.x;
  const Dual y = per_mass * raw.y;
  const Patch<Dual> whole{
      Dual(solution.photons),   x, y, per_mass * raw.xx - x * x, per_mass * raw.xy - x * y,
      per_mass * raw.yy - y * y};
  auto& shape = worker.scratch<Scratch>().shape_derivatives;
  const auto each_variable = [&](const auto& visit) {
    for (int i = 0; i < Dual::derivative_count; ++i) {
      if (const int variable = Dual::variable_at(worker, i); variable < variable_count) {
        visit(i, variable);
      }
    }
  };
  // The fitted photons are held, which is the better conditioned way to hold the solution.
  each_variable([&](int i, int variable) {
    const double log_mass = static_cast<double>(per_mass) * raw.mass.derivative(i);
    shape[0][variable] = log_mass;
    shape[1][variable] = whole.x.derivative(i);
    shape[2][variable] = whole.y.derivative(i);
    shape[3][variable] = whole.xx.derivative(i);
    shape[4][variable] = whole.xy.derivative(i);
    shape[5][variable] = whole.yy.derivative(i);
    sums.gradient[variable] += solution.photons * static_cast<double>(per_mass) * by_pixels[i] -
                               by_log_photons * log_mass - solution.prior.derivative * log_mass;
  });
  worker.barrier();
  const ShapeMatrix information =
      shape_information(worker, grid, value_of(whole), solution.prior.curvature);
  each_variable([&](int /*i*/, int variable) {
    for (int a = 0; a < shape_count; ++a) {
      double pulled = 0;
      for (int b = 0; b < shape_count; ++b) {
        pulled = std::fma(information[a][b], shape[b][variable], pulled);
      }
      for (int other = 0; other < variable_count; ++other) {
        sums.curvature[variable][other] =
            std::fma(pulled, shape[a][other], sums.curvature[variable][other]);
      }
    }
  });
  worker.barrier();
}

struct Evaluate {
  Boxes boxes;
  Evaluation call;

  EXABRAGG_INLINE void operator()(Worker& worker) const {
    for (std::int64_t number = 0; (number = worker.take(call.taken)) < std::ssize(call.blocks);) {
      const Block& block = call.blocks[number];
      double loss = 0;
      for (int trial = block.first; trial < block.first + block.count; ++trial) {
        loss += add(worker, block.lattice, trial, call.sums[number]);
      }
      if (worker.thread() == 0) {
        call.sums[number].loss = loss;
      }
    }
  }

private:
  /// Gives the loss of one trial.
  EXABRAGG_INLINE double add(const Worker& worker, int lattice, int number, Sums& sums) const {
    auto& scratch = worker.scratch<Scratch>();
    const Trial& trial = call.trials[number];
    const Spot& spot = boxes.spots[trial.spot];
    const std::int64_t first = boxes.first_pixels[trial.spot];
    const Grid grid = Grid::of(spot.box);
    const scene::ExposedPanel exposed{call.scene, call.scene.exposures[lattice],
                                      call.scene.panels[spot.box.panel]};
    const FollowedSpot followed(worker, exposed, call.variables[lattice], spot);
    const double mass = paint_profile(worker, followed, grid);
    const double unit_photons = mass * followed.unit_photons();

    worker.share(grid.count(),
                 [&](int pixel) { scratch.by_pixel[pixel] = boxes.others[first + pixel]; });
    const SpotBox box(worker, grid, &boxes.photons[first], call.likelihood, trial.weight);
    const fit::SpotPrior prior{mass > 0 ? unit_photons * trial.intensity : 0, trial.deviation};
    const fit::BoxSolution solution = fit::BoxSolver<SpotBox>(worker, box, prior).solve();
    if (call.blend > 0) {
      worker.share(grid.count(), [&](int pixel) {
        float& model = boxes.models[first + pixel];
        model +=
            call.blend * (static_cast<float>(solution.photons) * scratch.profile[pixel] - model);
      });
    }
    MeasuredSpot measured{};
    if (!call.measured.empty()) {
      box.add_up(solution, measured);
    }
    const double by_log_photons = box.conclude(solution, measured);
    if (measured.share > 0 && call.with_derivatives) {
      add_derivatives(worker, followed, grid, solution, by_log_photons, sums);
    }
    if (!call.measured.empty() && worker.thread() == 0) {
      if (measured.share > 0) {
        const Rocking rocking = followed.rocking(measured, mass, boxes.spectra[spot.lattice]);
        if (!call.rockings.empty()) {
          call.rockings[number] = rocking;
        }
        measured.unit_photons = static_cast<float>(unit_photons);
        measured.fast += static_cast<float>(spot.box.fast_begin);
        measured.slow += static_cast<float>(spot.box.slow_begin);
      }
      call.measured[number] = measured;
    }
    return solution.loss;
  }
};

struct ShareModels {
  Boxes boxes;

  EXABRAGG_INLINE void operator()(std::int64_t number) const {
    using physics::greater, physics::lesser;
    const int begin = boxes.first_neighbours[number];
    const int end = boxes.first_neighbours[number + 1];
    const PixelBox& own = boxes.spots[number].box;
    const auto place = [&](std::int64_t spot, int fast, int slow) {
      const PixelBox& box = boxes.spots[spot].box;
      return boxes.first_pixels[spot] +
             ((slow - box.slow_begin) * Grid::of(box).width + fast - box.fast_begin);
    };
    for (int pixel = 0; begin < end && pixel < Grid::of(own).count(); ++pixel) {
      boxes.others[boxes.first_pixels[number] + pixel] = 0;
    }
    for (int i = begin; i < end; ++i) {
      const int neighbour = boxes.neighbours[i];
      const PixelBox& other = boxes.spots[neighbour].box;
      for (int slow = greater(own.slow_begin, other.slow_begin);
           slow < lesser(own.slow_end, other.slow_end); ++slow) {
        for (int fast = greater(own.fast_begin, other.fast_begin);
             fast < lesser(own.fast_end, other.fast_end); ++fast) {
          boxes.others[place(number, fast, slow)] += boxes.models[place(neighbour, fast, slow)];
        }
      }
    }
  }
};

} // namespace

void evaluate(const Boxes& boxes, const Evaluation& evaluation) {
  device::launch_workers<255, Scratch>("exabragg::refine", Evaluate{boxes, evaluation});
}

void share_models(const Boxes& boxes) {
  device::launch_range("exabragg::share models", std::ssize(boxes.spots), ShareModels{boxes});
}

} // namespace exabragg::refine
