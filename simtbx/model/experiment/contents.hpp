// What a crystal is made of: its molecules, and water in the rest of the cell.
#pragma once

#include "simtbx/model/experiment/material.hpp"

namespace exabragg::experiment {

class Contents {
public:
  /// An average protein crystal of 1.2 g/cm³, as in RADDOSE-3D (after Holton, 2010).
  Contents();
  /// `atoms` are those of the molecules in a whole cell, with their hydrogens. With `has_solvent`,
  /// they take up the room of a protein of their mass, and water fills the rest. Throws InputError.
  Contents(const Atoms& atoms, double cell_volume_A3, double b_factor_A2, bool has_solvent);

  /// The molecules and the water together.
  [[nodiscard]] const Material& material() const { return material_; }
  [[nodiscard]] const Atoms& ordered_per_A3() const { return ordered_per_A3_; }
  /// The share of the volume that is water.
  [[nodiscard]] double solvent_fraction() const { return solvent_fraction_; }
  /// The mean B of the ordered atoms.
  [[nodiscard]] double b_factor_A2() const { return b_factor_A2_; }

private:
  Atoms ordered_per_A3_;
  double solvent_fraction_ = 0;
  double b_factor_A2_;
  Material material_{Atoms{}};
};

} // namespace exabragg::experiment
