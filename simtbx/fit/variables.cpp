#include "simtbx/fit/variables.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/mosaic.hpp"

namespace exabragg::fit {
namespace {

Vec3 grown(Vec3 extent, Vec3 logs) {
  return {extent.x * std::exp(logs.x), extent.y * std::exp(logs.y), extent.z * std::exp(logs.z)};
}

} // namespace

void vary(Crystal& now, const Crystal& start, const LatticeVariables& variables) {
  now.a_A = variables.cell.x;
  now.b_A = variables.cell.y;
  now.c_A = variables.cell.z;
  if (start.cells) {
    now.cells = grown(*start.cells, variables.log_domain_size);
  } else if (start.domain_size) {
    now.domain_size = {grown(start.domain_size->lengths_A, variables.log_domain_size),
                       start.domain_size->axes};
  }
  now.scale = start.scale * std::exp(variables.log_scale);
  now.b_factor_A2 = variables.b_factor_A2;
  const Vec3 logs = variables.log_mosaic_spread;
  detail::require_within("log_mosaic_spread", logs, -1e3, 20);
  if (start.mosaic) {
    now.mosaic = {grown(start.mosaic->spread_deg, logs), start.mosaic->axes, start.mosaic->law};
  }
  now.mosaic_rotations.clear();
  const double growth = std::expm1((logs.x + logs.y + logs.z) / 3);
  for (const Mat3& domain : start.mosaic_rotations) {
    now.mosaic_rotations.push_back(widened(domain, growth));
  }
}

void vary(Shot& now, const Shot& start, const Variables& variables) {
  vary(now.lattices[0], start.lattices[0], variables.lattice);
  now.lattices[0].illuminated_fwhm_um = grown({1, 1, 1}, variables.log_illuminated_fwhm_um);
  const double factor = std::exp(variables.log_energy_factor);
  for (std::size_t i = 0; i < start.beam.wavelengths_A.size(); ++i) {
    now.beam.wavelengths_A[i] = start.beam.wavelengths_A[i] / factor;
  }
  for (std::size_t i = 0; i < start.beam.channels_eV.size(); ++i) {
    const auto [low, high] = start.beam.channels_eV[i];
    now.beam.channels_eV[i] = {factor * low, factor * high};
  }
  now.beam.divergence_mrad = {std::exp(variables.log_divergence_mrad[0]),
                              std::exp(variables.log_divergence_mrad[1])};
  now.detector_shift_mm = variables.shift_mm;
}

} // namespace exabragg::fit
