// What a fit may vary. Gradients have the same form as the parameters.
#pragma once

#include "simtbx/physics/amplitudes.hpp"

#include <span>

namespace exabragg::fit {

/// The logarithms are of factors on the crystal that the shot was given with.
struct ShotParameters {
  Mat3 cell; ///< Rows a, b, c. Mosaic rotations and domain axes stay in the laboratory frame.
  Vec3 log_domain_size;
  double log_mosaic_spread;
  double log_scale;
  double b_factor_A2;
};

template <template <class> class List> struct Lists {
  List<ShotParameters> shots{};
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
