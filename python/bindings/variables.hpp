// The record types of what a fit and a refinement vary.
#pragma once

#include "python/bindings/record_types.hpp"
#include "simtbx/fit/variables.hpp"

namespace exabragg::python {

inline std::vector<Field> lattice_fields() {
  using Record = fit::LatticeVariables;
  return {EXABRAGG_FIELD(cell, "(3,3)f8"), EXABRAGG_FIELD(log_domain_size, "(3,)f8"),
          EXABRAGG_FIELD(log_mosaic_spread, "(3,)f8"), EXABRAGG_FIELD(log_scale, "f8"),
          EXABRAGG_FIELD(b_factor_A2, "f8")};
}

inline pybind11::dtype lattice_variables_type() {
  return dtype_of<fit::LatticeVariables>(lattice_fields());
}

/// The lattice's members stand beside the others.
inline pybind11::dtype variables_type() {
  using Record = fit::Variables;
  std::vector<Field> fields = lattice_fields();
  fields.insert(fields.end(),
                {EXABRAGG_FIELD(log_energy_factor, "f8"), EXABRAGG_FIELD(log_bandwidth, "f8"),
                 EXABRAGG_FIELD(log_divergence_mrad, "(2,)f8"),
                 EXABRAGG_FIELD(log_illuminated_fwhm_um, "(3,)f8"),
                 EXABRAGG_FIELD(shift_mm, "(3,)f8"), EXABRAGG_FIELD(turn, "(3,)f8")});
  return dtype_of<Record>(fields);
}

} // namespace exabragg::python
