// Made-up experiments, and one way to render them under any policy and mode.
#pragma once

#include "examples/cpp/rectangle.hpp"
#include "simtbx/simulator.hpp"

#include <numeric>

namespace exabragg::test {

struct Experiment {
  Detector detector;
  std::shared_ptr<const StructureFactors> amplitudes;
  Shot shot;
};

/// Square to the beam, which meets the middle of the panel.
Panel centred_panel(std::int64_t side, double pixel_mm, double distance_mm);
/// The same amplitude for every index within ±reach.
std::shared_ptr<const StructureFactors> uniform_amplitudes(int reach, double amplitude);
/// A cubic cell of 40 Å, three wavelengths and a background, on 50 x 50 pixels.
Experiment plain_experiment();
/// Any shape, cell, mosaic, spectrum, scan and sensor, with a panel aimed at a spot at any angle.
Experiment random_experiment(unsigned seed);
/// The same with channels that are evenly spaced in energy.
Experiment even_experiment(unsigned seed);

std::vector<double> values_of(const Result& result);

template <class Policy, Mode chosen> struct Variant {
  static constexpr Mode mode = chosen;
  static constexpr double tolerance = mode == Mode::exact ? 1e-11 : 2e-6;

  /// For every pixel of a detector that has one panel, in order.
  static Simulator<Policy> simulator(const Experiment& experiment) {
    const Detector& detector = experiment.detector;
    if constexpr (std::is_same_v<Policy, Whitelist>) {
      std::vector<std::int64_t> pixels(static_cast<std::size_t>(detector.pixel_count()));
      std::iota(pixels.begin(), pixels.end(), 0);
      return {detector, experiment.amplitudes, mode, pixels};
    } else if constexpr (std::is_same_v<Policy, Rectangle>) {
      const auto [fast, slow] = detector.panels()[0].size;
      return {detector, experiment.amplitudes, mode,
              PixelBox{0, 0, static_cast<int>(fast), 0, static_cast<int>(slow)}};
    } else {
      return {detector, experiment.amplitudes, mode};
    }
  }

  static std::vector<double> render(const Experiment& experiment) {
    return values_of(simulator(experiment).render(experiment.shot));
  }
};

using FullCulled = Variant<FullDetector, Mode::culled>;
using FullExact = Variant<FullDetector, Mode::exact>;
using ListCulled = Variant<Whitelist, Mode::culled>;
using ListExact = Variant<Whitelist, Mode::exact>;
using RectangleCulled = Variant<Rectangle, Mode::culled>;
using RectangleExact = Variant<Rectangle, Mode::exact>;
using Variants =
    std::tuple<FullCulled, FullExact, ListCulled, ListExact, RectangleCulled, RectangleExact>;

} // namespace exabragg::test
