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
EXABRAGG_CALLED double paint_profile(const Worker& worker, const FollowedSpot& followed, Grid grid,
                                     const WingWeights& wings) {
  float* profile = worker.scratch<Scratch>().profile.data();
  worker.share(grid.padded(), [&](int pixel) { profile[pixel] = 0; });
  PatchSum<double> core;
  if (followed.is_followed()) {
    followed.for_each<double>([&](const Patch<double>& made) {
      core.add(made);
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
  const double mass = core.mass() > 1e-20 ? core.mass() : 0;
  for (int wing = 0; wing < wing_count && mass > 0; ++wing) {
    if (wings[wing] != 0) {
      const Patch<double> whole = core.whole();
      const Wing::Share share = Wing::number(wing).share_about(whole);
      const Vector<float> at = Vec3{whole.x, whole.y, wings[wing] * mass}.as<float>();
      grid.for_all(worker, [&](int pixel, int /*l*/, float x, float y) {
        profile[pixel] = std::fma(at.z, share.at(x - at.x, y - at.y), profile[pixel]);
      });
    }
  }
  const auto per_mass = static_cast<float>(mass > 0 ? core_share(wings) / mass : 0);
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

/// The derivatives of the pixels' loss by a wing's mass and by its core's moments, for a mass of 1.
EXABRAGG_CALLED physics::ShareDerivatives
derivatives_by_wing(const Worker& worker, Grid grid, const Patch<double>& core, Wing wing) {
  const float* by_pixel = worker.scratch<Scratch>().by_pixel.data();
  const Wing::Share share = wing.share_about(core);
  const Vector<float> at = Vec3{core.x, core.y, wing.growth}.as<float>();
  Patch<PerLane<float>> sums{};
  grid.for_all(worker, [&](int pixel, int l, float x, float y) {
    sums.mass[l] += by_pixel[pixel] * share.at(x - at.x, y - at.y);
    fit::add_derivatives(sums, l, by_pixel[pixel], share.derivatives(x - at.x, y - at.y));
  });
  const physics::ShareDerivatives by = fit::sum_over_lanes(worker, sums);
  return {by.mass, by.x, by.y, at.z * by.xx, at.z * by.xy, at.z * by.yy};
}

/// Calls visit(place, variable) for each of the derivatives that this thread keeps.
template <class Visit>
EXABRAGG_INLINE void each_variable(const Worker& worker, const Visit& visit) {
  for (int i = 0; i < Dual::derivative_count; ++i) {
    if (const int variable = Dual::variable_at(worker, i); variable < variable_count) {
      visit(i, variable);
    }
  }
}

/// Takes the information on a spot's shape to the variables, by the scratch's derivatives.
EXABRAGG_INLINE void add_curvature(const Worker& worker, const ShapeMatrix& information,
                                   bool by_wings, Sums& sums) {
  const auto& shape = worker.scratch<Scratch>().shape_derivatives;
  const auto pulled = [&](int row, int variable) {
    double sum = 0;
    for (int b = 0; b < shape_count; ++b) {
      sum = std::fma(information[row][b], shape[b][variable], sum);
    }
    return sum;
  };
  each_variable(worker, [&](int /*i*/, int variable) {
    for (int a = 0; a < shape_count; ++a) {
      const double own = pulled(a, variable);
      for (int other = 0; other < variable_count; ++other) {
        sums.curvature[variable][other] =
            std::fma(own, shape[a][other], sums.curvature[variable][other]);
      }
    }
    for (int wing = 0; wing < wing_count && by_wings; ++wing) {
      const double own = pulled(shape_count + wing, variable);
      sums.curvature[variable][variable_count + wing] += own;
      sums.curvature[variable_count + wing][variable] += own;
    }
  });
  worker.share(by_wings ? +wing_count : 0, [&](int wing) {
    for (int other = 0; other < wing_count; ++other) {
      sums.curvature[variable_count + wing][variable_count + other] +=
          information[shape_count + wing][shape_count + other];
    }
  });
}

/// Adds a spot's derivatives and curvature. `by_log_photons` is the derivative of its pixels' loss.
EXABRAGG_CALLED void add_derivatives(const Worker& worker, const FollowedSpot& followed, Grid grid,
                                     const fit::BoxSolution& solution, double by_log_photons,
                                     const WingWeights& wings, bool by_wings, Sums& sums) {
  PatchSum<Dual> core;
  std::array<double, Dual::derivative_count> by_pixels{};
  double by_core = 0;
  followed.for_each<Dual>([&](const Patch<Dual>& patch) {
    const Patch<double> value = value_of(patch);
    const physics::ShareDerivatives by = derivatives_by_patch(worker, grid, value);
    Dual::each_derivative([&](int i) { by_pixels[i] += fit::chained(by, patch, value.mass, i); });
    by_core += by.mass * value.mass;
    core.add(patch);
  });
  const Patch<Dual> whole = core.whole();
  Patch<double> moments = value_of(whole);
  const double mass = moments.mass;
  moments.mass = solution.photons;
  const double in_core = core_share(wings);
  for (int wing = 0; wing < wing_count; ++wing) {
    if (wings[wing] != 0 || by_wings) {
      physics::ShareDerivatives by = derivatives_by_wing(worker, grid, moments, Wing::number(wing));
      if (by_wings && worker.thread() == 0) {
        sums.gradient[variable_count + wing] +=
            in_core * (solution.photons * by.mass - by_log_photons);
      }
      by.mass = 0;
      Dual::each_derivative(
          [&](int i) { by_pixels[i] += fit::chained(by, whole, wings[wing] * mass, i); });
    }
  }
  auto& shape = worker.scratch<Scratch>().shape_derivatives;
  const double per_mass = 1 / mass;
  // The fitted photons are held, which is the better conditioned way to hold the solution.
  each_variable(worker, [&](int i, int variable) {
    const double log_mass = per_mass * whole.mass.derivative(i);
    shape[0][variable] = log_mass;
    shape[1][variable] = whole.x.derivative(i);
    shape[2][variable] = whole.y.derivative(i);
    shape[3][variable] = whole.xx.derivative(i);
    shape[4][variable] = whole.xy.derivative(i);
    shape[5][variable] = whole.yy.derivative(i);
    sums.gradient[variable] +=
        solution.photons * in_core * per_mass * (by_pixels[i] - by_core * log_mass) -
        solution.prior.derivative * log_mass;
  });
  worker.barrier();
  add_curvature(
      worker, shape_information(worker, grid, moments, in_core, solution.prior.curvature, by_wings),
      by_wings, sums);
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
    const double mass = paint_profile(worker, followed, grid, call.wings);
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
      add_derivatives(worker, followed, grid, solution, by_log_photons, call.wings, call.by_wings,
                      sums);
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
