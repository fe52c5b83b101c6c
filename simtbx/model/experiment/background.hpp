// Coherent scattering by water, air and ice, on the absolute scale. Compton scattering is left out.
#pragma once

#include "simtbx/model/experiment/beam.hpp"
#include "simtbx/model/experiment/material.hpp"

namespace exabragg::experiment {

struct SlabParameters {
  std::string material = Material::water;
  double thickness_mm = 0; ///< The beam's path through it.
  /// For ice, a ring's full width at half maximum in 1/d; 0.002 by default.
  std::optional<double> ring_width_per_A{};
};

template <> struct Declaration<SlabParameters> {
  static constexpr std::string_view table = "background";
  static void each(auto& p, const auto& key) {
    key("material", p.material);
    key("thickness_mm", p.thickness_mm, Rule{{{0, 1e6}}});
    key("ring_width_per_A", p.ring_width_per_A, Rule{{{1e-4, 0.1}}});
  }
};

template <> struct Declaration<Background> {
  static constexpr std::string_view table = "background";
  static void each(auto& p, const auto& key) {
    key("stol_per_A", p.stol_per_A);
    key("amplitudes", p.amplitudes);
    key("molecules", p.molecules);
  }
};

/// A slab across the whole beam, whose size sets the number of molecules. Throws InputError.
Background slab(const SlabParameters& parameters, const Beam& beam);

} // namespace exabragg::experiment
