// A reflection's rocking curve, and what a still's partiality and Lorentz factor are.
//
// A reflection g lies about ε = g · i + λ g² / 2 outside the Ewald sphere of a photon that travels
// along i. Its rocking curve is the density of ε over all domains and photons: a Gaussian from the
// domains' size, the mosaic and the divergence, convolved with the spectrum. Turning the crystal
// slides the curve along ε, and a still records its height at ε = 0:
//
//   photons = r_e² Φ |F|² ∫L² × λ² P × height × (what the air passes and the sensor absorbs).
//
// The partiality is that height over the curve's peak, so it lies from 0 to 1. The Lorentz factor
// is the rest, λ² × peak. So photons / partiality / (Lorentz factor × P) is proportional to |F|².
#pragma once

#include "simtbx/model/beam.hpp"
#include "simtbx/physics/functions.hpp"

#include <array>
#include <span>
#include <vector>

namespace exabragg::physics {

/// Photons that are about uniform over a range of wavelengths, in Å.
struct SpectralLine {
  double weight, wavelength, variance;
};

/// The photons of one direction.
struct PencilSpectrum {
  Vec3 direction;
  double weight;                   ///< Those of a beam add to 1.
  std::vector<SpectralLine> lines; ///< They rise in wavelength, and their weights add to 1.
};

/// The directions that have any photons, the brightest first. The beam must be valid.
std::vector<PencilSpectrum> pencil_spectra(const Beam& beam);

/// The greatest density of a spectrum over wavelength, after a Gaussian blur of any width. It is
/// exact for one line, and good to about 2 % for channels.
class SpectrumPeak {
public:
  SpectrumPeak() = default; ///< Of one wavelength.
  explicit SpectrumPeak(std::span<const SpectralLine> lines);
  /// Of the beam's brightest direction.
  explicit SpectrumPeak(const Beam& beam) : SpectrumPeak(pencil_spectra(beam).front().lines) {}

  /// The variance of the Gaussian that has the same peak. It and `blur` are in Å².
  [[nodiscard]] EXABRAGG_INLINE double equivalent_variance(double blur) const {
    int rung = 0;
    double low = 0;
    double high = first_blur_;
    for (; rung + 1 < count_ && blur >= high; ++rung) {
      low = high;
      high *= 2;
    }
    const double slope =
        rung + 1 < count_ ? (variances_[rung + 1] - variances_[rung]) / (high - low) : 1;
    return variances_[rung] + slope * (blur - low);
  }

private:
  static constexpr int most_rungs = 32;

  /// For blurs of 0, `first_blur_`, and twice as much at each further rung.
  std::array<float, most_rungs> variances_{};
  double first_blur_ = 0;
  int count_ = 1;
};

/// The peak of the rocking curve, in Å. `variance` is that of ε at one wavelength, and `g2` is g².
EXABRAGG_INLINE double rocking_peak(const SpectrumPeak& spectrum, double variance, double g2) {
  const double per_wavelength2 = square(0.5 * g2) + 1e-60;
  return normal_peak *
         inverse_root(per_wavelength2 * spectrum.equivalent_variance(variance / per_wavelength2));
}

/// `wavelength` is the one that lights the reflection: that of the sphere on which it lies, or the
/// nearest in the spectrum.
EXABRAGG_INLINE double still_lorentz(double wavelength, double peak) {
  return wavelength * wavelength * peak;
}

/// The peak is not exact, so a height may pass it by a little.
EXABRAGG_INLINE double still_partiality(double height, double peak) {
  return lesser(height / peak, 1.0);
}

/// The rocking curve for one line, direction and rotation of the domains: a Gaussian that is drawn
/// out evenly over the line, or a tophat's parabola. Lengths are in 1/Å.
class RockingCurve {
public:
  /// Beyond so many deviations, a Gaussian is taken as 0.
  static constexpr double farthest = 7;

  static EXABRAGG_INLINE RockingCurve gaussian(double variance, double line_variance) {
    // A narrow line only adds its variance, which is right to 0.3 % of the peak.
    return 6 * line_variance < variance
               ? RockingCurve(root(variance + line_variance), 0, false)
               : RockingCurve(root(variance), root(12 * line_variance), false);
  }
  /// The area of a ball's slices.
  static EXABRAGG_INLINE RockingCurve parabola(double radius) { return {radius, 0, true}; }

  /// About the curve's standard deviation.
  [[nodiscard]] EXABRAGG_INLINE double width() const { return scale_ + 0.3 * smear_; }

  [[nodiscard]] EXABRAGG_INLINE double density(double at) const {
    const double x = -std::fabs(at) * per_scale_;
    if (parabola_) {
      return 0.75 * greater(1 - x * x, 0.0) * per_scale_;
    }
    const double half = 0.5 * smear_ * per_scale_;
    return half > 0 ? (below(x + half) - below(x - half)) / smear_ : bell(x) * per_scale_;
  }

  /// The share of the curve that lies below `at`.
  [[nodiscard]] EXABRAGG_INLINE double cumulative(double at) const {
    const double x = -std::fabs(at) * per_scale_;
    const double half = 0.5 * smear_ * per_scale_;
    const auto integral = [](double y) { return y * below(y) + bell(y); };
    double tail = 0;
    if (parabola_) {
      tail = x > -1 ? 0.5 + 0.75 * x - 0.25 * x * x * x : 0;
    } else {
      tail = half > 0 ? (integral(x + half) - integral(x - half)) / (2 * half) : below(x);
    }
    return at < 0 ? tail : 1 - tail;
  }

private:
  EXABRAGG_INLINE RockingCurve(double scale, double smear, bool parabola)
      : scale_(scale), per_scale_(1 / scale), smear_(smear), parabola_(parabola) {}

  static EXABRAGG_INLINE double bell(double x) {
    return std::fabs(x) < farthest ? normal_peak * decay(static_cast<float>(0.5 * x * x)) : 0;
  }
  static EXABRAGG_INLINE double below(double x) {
    constexpr double root_half = 0.7071067811865476;
    return std::fabs(x) < farthest ? 0.5 * std::erfc(-root_half * x) : (x > 0 ? 1 : 0);
  }

  double scale_, per_scale_, smear_;
  bool parabola_;
};

} // namespace exabragg::physics
