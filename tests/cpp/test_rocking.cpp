// The peak of a rocking curve, against closed forms and a search over the curve itself.
#include "simtbx/physics/rocking.hpp"
#include "tests/cpp/catch.hpp"

#include <random>

using namespace exabragg;
using namespace exabragg::physics;

namespace {

/// Channels of 1 eV from 9 keV on.
Beam channels(const std::vector<double>& weights) {
  Beam beam{.weights = weights};
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const double energy = 9000.0 + static_cast<double>(i);
    beam.wavelengths_A.push_back(eV_times_A / energy);
    beam.channels_eV.push_back({energy - 0.5, energy + 0.5});
  }
  return beam;
}

/// The greatest density over wavelength of the channels, blurred by `deviation` Å.
double searched_peak(const Beam& beam, double deviation) {
  double peak = 0;
  for (int tenths = 89'990; 0.1 * tenths < beam.channels_eV.back()[1]; ++tenths) {
    const double energy = 0.1 * tenths;
    double sum = 0;
    double total = 0;
    for (std::size_t i = 0; i < beam.weights.size(); ++i) {
      const double longest = eV_times_A / beam.channels_eV[i][0];
      const double shortest = eV_times_A / beam.channels_eV[i][1];
      const auto below = [&](double end) {
        return std::erf((end - eV_times_A / energy) / deviation / std::sqrt(2.0)) / 2;
      };
      sum += beam.weights[i] * (below(longest) - below(shortest)) / (longest - shortest);
      total += beam.weights[i];
    }
    peak = std::max(peak, sum / total);
  }
  return peak;
}

} // namespace

TEST_CASE("in one wavelength, or lines far apart, a rocking curve has a Gaussian's peak") {
  const double gaussian = 1 / std::sqrt(2 * pi * 1e-12);
  const SpectrumPeak one(Beam{.wavelengths_A = {1.3}});
  CHECK(std::abs(rocking_peak(one, 1e-12, 0.2) / gaussian - 1) < 1e-12);
  CHECK(std::abs(rocking_peak(one, 1e-12, 0) / gaussian - 1) < 1e-12);
  const SpectrumPeak two(Beam{.wavelengths_A = {1.37, 1.39}, .weights = {1, 2}});
  CHECK(std::abs(rocking_peak(two, 1e-12, 0.2) / gaussian - 2.0 / 3) < 0.01);
}

TEST_CASE("a rocking curve's peak is that of the blurred spectrum, spiky or flat") {
  std::mt19937 random(GENERATE(1, 2, 3));
  std::vector<double> weights(GENERATE(1, 7, 60), 1);
  if (GENERATE(false, true)) {
    for (double& weight : weights) {
      weight = std::exponential_distribution<>()(random);
    }
  }
  const Beam beam = channels(weights);
  const SpectrumPeak spectrum(beam);
  for (int step = 0; step < 14; ++step) {
    const double deviation = 1e-6 * std::pow(2.3, step);
    CAPTURE(weights.size(), deviation);
    // With g² = 2, ε and the wavelength have one scale.
    const double peak = rocking_peak(spectrum, deviation * deviation, 2);
    CHECK(std::abs(peak / searched_peak(beam, deviation) - 1) < 0.025);
  }
}
