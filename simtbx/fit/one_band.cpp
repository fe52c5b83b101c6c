#include "simtbx/fit/one_band.hpp"

#include "simtbx/physics/ray.hpp"

#include <algorithm>

namespace exabragg::fit {
namespace {

class MeanRay {
public:
  MeanRay(const Detector& detector, Vec3 shift_mm) : sensor_(detector.sensor()) {
    constexpr int side = 5;
    const double share = 1 / (side * side * static_cast<double>(detector.panels().size()));
    for (const Panel& panel : detector.panels()) {
      const auto [fast_mm, slow_mm] = panel.edges_mm();
      for (int i = 0; i < side; ++i) {
        for (int j = 0; j < side; ++j) {
          const Vec3 within = (1.0 / (side - 1)) * (1.0 * i * fast_mm + 1.0 * j * slow_mm);
          const physics::Ray ray =
              physics::ray_to(panel.origin_mm + shift_mm + within, panel.normal());
          path_mm_ += share / ray.inverse_distance;
          secant_ += share / ray.cos_incidence;
        }
      }
    }
  }

  /// The share of a band's photons that the sensor absorbs.
  [[nodiscard]] double counted(const EnergyBand& band) const {
    constexpr double opaque = 30; // It leaves no photon, but still a weight that is not 0.
    const double left =
        physics::transmitted(std::min(band.air_attenuation_per_mm * path_mm_, opaque), 1.0);
    return sensor_.thickness_mm > 0
               ? left * physics::captured(sensor_.thickness_mm / length_mm(band), 0, 1 / secant_)
               : left;
  }
  [[nodiscard]] double length_mm(const EnergyBand& band) const {
    return band.attenuation_length_mm.value_or(sensor_.attenuation_length_mm.value_or(1));
  }

private:
  Sensor sensor_;
  double path_mm_ = 0, secant_ = 0;
};

} // namespace

void join_bands(Shot& shot, const Detector& detector) {
  if (shot.bands.empty()) {
    return;
  }
  const MeanRay ray(detector, shot.detector_shift_mm);
  Beam& beam = shot.beam;
  std::vector<double> weights(beam.wavelengths_A.size());
  double given = 0;
  Vec3 sums{}; // The counted photons, times 1, ln of the attenuation length and the air's μ.
  for (std::size_t source = 0; source < weights.size(); ++source) {
    const double wavelength = beam.wavelengths_A[source];
    given += beam.weight(source);
    for (const EnergyBand& band : shot.bands) {
      if (!band.is_background && band.shortest_A <= wavelength && wavelength < band.longest_A) {
        weights[source] = beam.weight(source) * ray.counted(band);
        sums =
            multiply_add(weights[source],
                         Vec3{1, std::log(ray.length_mm(band)), band.air_attenuation_per_mm}, sums);
      }
    }
  }
  EnergyBand mean{.air_attenuation_per_mm = sums.z / sums.x};
  if (detector.sensor().thickness_mm > 0) {
    mean.attenuation_length_mm = std::exp(sums.y / sums.x);
  }
  beam.weights = std::move(weights);
  beam.fluence_per_m2 *= sums.x / (given * ray.counted(mean));
  shot.attenuation_length_mm = mean.attenuation_length_mm;
  shot.air_attenuation_per_mm = mean.air_attenuation_per_mm;
  shot.bands.clear();
}

} // namespace exabragg::fit
