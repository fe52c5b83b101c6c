#include "simtbx/model/experiment/detector.hpp"

#include "simtbx/model/experiment/attenuation.hpp"
#include "simtbx/model/experiment/forms.hpp"

namespace exabragg::experiment {

Detector::Detector(DetectorParameters parameters, double energy_eV)
    : picked_layers(!parameters.layers.given) {
  const auto kept = std::make_shared<DetectorParameters>(std::move(parameters));
  parameters_ = kept;
  DetectorParameters& p = *kept;
  if (p.material) {
    p.material = material_named(*p.material);
  }
  if (p.thickness_mm > 0 && !p.attenuation_length_mm && !p.material) {
    detail::refuse("detector.thickness_mm = ", p.thickness_mm,
                   ": give material or attenuation_length_mm as well");
  }
  require_ranges(p);
  if (p.integrating) {
    refuse_unused("detector", "in one that integrates: remove it, or give integrating = false",
                  {{"threshold_eV", p.threshold_eV}});
  }
  resolved_ = std::make_shared<exabragg::Detector>(
      p.panels, Sensor{p.thickness_mm, p.attenuation_length_mm}, p.masked);
  if (picked_layers) {
    const std::optional<double> length_mm = attenuation_length_at(energy_eV);
    p.layers = length_mm ? resolved_->enough_layers(*length_mm) : 1;
  }
  std::vector<Vec3> corners;
  for (const Panel& panel : resolved_->panels()) {
    nearest_mm_ = std::min(nearest_mm_, dot(panel.origin_mm, panel.normal()));
    for (const Vec3 corner : panel.corners_mm()) {
      corners.push_back(corner);
      farthest_mm_ = std::max(farthest_mm_, norm(corner));
    }
  }
  corners_mm_ = std::make_shared<std::vector<Vec3>>(std::move(corners));
}

void Detector::require_counted(const exabragg::Beam& beam) const {
  const std::optional<double> threshold_eV = parameters_->threshold_eV;
  for (std::size_t i = 0; threshold_eV && i < beam.wavelengths_A.size(); ++i) {
    if (const double energy_eV = eV_times_A / beam.wavelengths_A[i];
        beam.weight(i) > 0 && energy_eV <= *threshold_eV) {
      detail::refuse("detector.threshold_eV = ", *threshold_eV,
                     " would reject the beam's photons of ", shown(energy_eV),
                     " eV: give a lower one");
    }
  }
}

bool Detector::has_given_layers() const {
  return !picked_layers && (parameters_->thickness_mm > 0 || layers() > 1);
}

std::optional<std::string_view> Detector::absorbing_material() const {
  const DetectorParameters& p = *parameters_;
  if (p.thickness_mm == 0 || p.attenuation_length_mm) {
    return std::nullopt;
  }
  return p.material;
}

std::optional<double> Detector::attenuation_length_at(double energy_eV) const {
  if (const auto material = absorbing_material()) {
    return attenuation_length_mm(*material, energy_eV);
  }
  return parameters_->thickness_mm == 0 ? std::nullopt : parameters_->attenuation_length_mm;
}

double Detector::air_attenuation_at(double energy_eV) const {
  return parameters_->air_absorption ? air_attenuation_per_mm(energy_eV) : 0;
}

} // namespace exabragg::experiment
