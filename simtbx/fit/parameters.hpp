// The parameters of all of a fit's shots. Gradients have the same form as the parameters.
#pragma once

#include "simtbx/fit/variables.hpp"
#include "simtbx/physics/amplitudes.hpp"

#include <span>

namespace exabragg::fit {

template <template <class> class List> struct Lists {
  List<LatticeVariables> shots{};
  List<physics::Complex<double>> dispersion{}; ///< f' + i f", as [site, energy].
  List<double> log_amplitudes{};               ///< By row of the structure factors.
  List<double> log_spot_scales{};              ///< By box.
  List<Vec3> planes{};                         ///< By box: level, and slopes along fast and slow.
};

template <class T> using Given = std::span<const T>;
template <class T> using Wanted = std::span<T>;

/// The logarithms may be empty, for zeros. If the planes are, a loss solves for them.
using Parameters = Lists<Given>;
/// Those that are empty are not computed.
using Gradients = Lists<Wanted>;

} // namespace exabragg::fit
