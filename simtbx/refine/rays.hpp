// Single rays of stills: where they cross the panels, and how a pixel is seen from the sample. They
// need no device, so pixels can be prepared without one. Wrong input throws InputError.
#pragma once

#include "simtbx/model/beam.hpp"
#include "simtbx/model/detector.hpp"

namespace exabragg::refine {

/// What the rays of one still depend on.
struct StillGeometry {
  Vec3 shift_mm, beam; ///< The beam's direction is a unit vector.
  double wavelength_A;
  double attenuation_length_mm; ///< The sensor's. A thin one needs none.
};

/// In pixels from a panel's origin.
struct Place {
  double fast, slow;
};

struct TurnedSpot {
  Place place;              ///< At the mean depth at which its photons are absorbed.
  double excess, delta_psi; ///< As physics::OnSphere has them.
};

/// Turns each scattering vector onto Ewald's sphere. `stills` has one for all, or one for each.
std::vector<TurnedSpot> turned_spots(const Detector& detector,
                                     std::span<const StillGeometry> stills,
                                     std::span<const int> panels, std::span<const Vec3> g);

/// A panel's sensor, as an experiment of DIALS's has it.
struct Parallax {
  double thickness_mm, attenuation_per_mm;
};

struct Entrance {
  double fast_mm, slow_mm;
  Vec3 direction;
};

/// Where dxtbx takes the rays to these places to enter their panels. There is a shift for each
/// place, and a parallax for each of the detector's panels.
std::vector<Entrance> entrances(const Detector& detector, std::span<const Vec3> shifts_mm,
                                std::span<const int> panels, std::span<const Place> places,
                                std::span<const Parallax> parallaxes);

struct PixelView {
  double solid_angle, polarization;
  double two_theta, azimuth; ///< In radians.
};

/// How the sample sees the pixels at these places.
std::vector<PixelView> pixel_views(const Detector& detector, const Beam& beam, Vec3 shift_mm,
                                   std::span<const int> panels, std::span<const Place> places);

} // namespace exabragg::refine
