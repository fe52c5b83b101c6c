#include "simtbx/model/experiment/energy_bands.hpp"

#include "simtbx/model/experiment/attenuation.hpp"

#include <limits>

namespace exabragg::experiment {
namespace {

/// The r.m.s. of ln μ in a band. A spot has one energy, but a background's errors cancel.
constexpr double spread_for_spots = 0.01;
constexpr double spread_for_backgrounds = 0.1;
constexpr int most_halvings = 8;

struct Source {
  double wavelength_A, weight;
  double absorption; ///< The sensor's ln μ, plus the air's optical depth at the farthest corner.
};

template <class Value> double mean_over(std::span<const Source> sources, const Value& value) {
  double sum = 0;
  double total = 0;
  for (const Source& source : sources) {
    sum += source.weight * value(source);
    total += source.weight;
  }
  return sum / total;
}

double spread_of(std::span<const Source> sources) {
  const double mean = mean_over(sources, [](const Source& each) { return each.absorption; });
  return std::sqrt(
      mean_over(sources, [&](const Source& each) { return std::pow(each.absorption - mean, 2); }));
}

/// Adds `band`, or else its halves. Its `sources` rise in wavelength.
void cut(EnergyBand band, std::span<const Source> sources, const Detector& detector, int halvings,
         std::vector<EnergyBand>& bands) {
  if (halvings == most_halvings ||
      spread_of(sources) <= (band.is_background ? spread_for_backgrounds : spread_for_spots)) {
    const double energy_eV =
        mean_over(sources, [](const Source& each) { return eV_times_A / each.wavelength_A; });
    band.attenuation_length_mm = detector.attenuation_length_at(energy_eV);
    band.air_attenuation_per_mm = detector.air_attenuation_at(energy_eV);
    band.energy_eV = energy_eV;
    bands.push_back(band);
    return;
  }
  const double middle_A = (sources.front().wavelength_A + sources.back().wavelength_A) / 2;
  const auto longer = std::ranges::lower_bound(sources.begin() + 1, sources.end() - 1, middle_A, {},
                                               &Source::wavelength_A);
  EnergyBand upper = band;
  band.longest_A = upper.shortest_A = ((longer - 1)->wavelength_A + longer->wavelength_A) / 2;
  cut(band, {sources.begin(), longer}, detector, halvings + 1, bands);
  cut(upper, {longer, sources.end()}, detector, halvings + 1, bands);
}

} // namespace

std::vector<EnergyBand> energy_bands(const Beam& beam, const Detector& detector, bool for_spots,
                                     bool for_backgrounds) {
  const exabragg::Beam& lines = beam.lines();
  const auto material = detector.absorbing_material();
  if (lines.wavelengths_A.size() == 1 || !(material || detector.parameters().air_absorption)) {
    return {};
  }
  std::vector<Source> sources;
  for (std::size_t i = 0; i < lines.wavelengths_A.size(); ++i) {
    const double energy_eV = std::clamp(eV_times_A / lines.wavelengths_A[i],
                                        energies_with_data_eV.low, energies_with_data_eV.high);
    if (lines.weight(i) > 0) {
      sources.push_back(
          {lines.wavelengths_A[i], lines.weight(i),
           detector.farthest_mm() * detector.air_attenuation_at(energy_eV) -
               (material ? std::log(attenuation_length_mm(*material, energy_eV)) : 0)});
    }
  }
  std::vector<EnergyBand> bands;
  if (spread_of(sources) > (for_spots ? spread_for_spots : spread_for_backgrounds)) {
    std::ranges::stable_sort(sources, {}, &Source::wavelength_A);
    for (const bool is_background : {false, true}) {
      if (is_background ? for_backgrounds : for_spots) {
        cut({.longest_A = std::numeric_limits<double>::infinity(), .is_background = is_background},
            sources, detector, 0, bands);
      }
    }
  }
  return bands;
}

} // namespace exabragg::experiment
