#include "simtbx/refine/rays.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/physics/ray.hpp"
#include "simtbx/physics/sphere.hpp"

#include <algorithm>

namespace exabragg::refine {
namespace {

/// Gives make(i, panel) for each of `count` rays.
template <class Make>
auto by_ray(const Detector& detector, std::span<const int> panels, std::size_t count,
            const Make& make) {
  detail::require_count("the rays' panels", panels.size(), count, count);
  std::vector<std::invoke_result_t<Make, std::size_t, Panel>> made;
  made.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    detail::require_within("a ray's panel", panels[i], 0,
                           static_cast<double>(detector.panels().size()) - 1);
    made.push_back(make(i, detector.panels()[panels[i]]));
  }
  return made;
}

Vec3 point_of(const Panel& panel, Vec3 shift_mm, double fast_mm, double slow_mm) {
  return panel.origin_mm + shift_mm + fast_mm * panel.fast_axis + slow_mm * panel.slow_axis;
}

} // namespace

std::vector<TurnedSpot> turned_spots(const Detector& detector,
                                     std::span<const StillGeometry> stills,
                                     std::span<const int> panels, std::span<const Vec3> g) {
  if (stills.size() != 1) {
    detail::require_count("the rays' stills", stills.size(), g.size(), g.size());
  }
  const double thickness_mm = detector.sensor().thickness_mm;
  return by_ray(detector, panels, g.size(), [&](std::size_t i, const Panel& panel) {
    const StillGeometry& still = stills[stills.size() == 1 ? 0 : i];
    const physics::OnSphere turned =
        physics::turned_onto_sphere(g[i], still.beam, 1 / still.wavelength_A);
    const Vec3 normal = panel.normal();
    // A ray that leaves the panel behind is put far outside it.
    const double secant = 1 / std::max(dot(turned.direction, normal), 1e-6);
    const double depth_mm = thickness_mm > 0
                                ? thickness_mm * physics::mean_depth(secant * thickness_mm /
                                                                     still.attenuation_length_mm)
                                : 0;
    const Vec3 corner = panel.origin_mm + still.shift_mm + depth_mm * normal;
    const Vec3 offset = dot(corner, normal) * secant * turned.direction - corner;
    const Vec3 in_mm = offset * inverse(Mat3{panel.fast_axis, panel.slow_axis, normal});
    return TurnedSpot{{in_mm.x / panel.pixel_size_mm[0], in_mm.y / panel.pixel_size_mm[1]},
                      turned.excess,
                      turned.delta_psi};
  });
}

std::vector<Entrance> entrances(const Detector& detector, std::span<const Vec3> shifts_mm,
                                std::span<const int> panels, std::span<const Place> places,
                                std::span<const Parallax> parallaxes) {
  detail::require_count("the rays' shifts", shifts_mm.size(), places.size(), places.size());
  detail::require_count("the parallaxes", parallaxes.size(), detector.panels().size(),
                        detector.panels().size());
  return by_ray(detector, panels, places.size(), [&](std::size_t i, const Panel& panel) {
    double fast_mm = places[i].fast * panel.pixel_size_mm[0];
    double slow_mm = places[i].slow * panel.pixel_size_mm[1];
    const physics::Ray ray =
        physics::ray_to(point_of(panel, shifts_mm[i], fast_mm, slow_mm), panel.normal());
    const Parallax& parallax = parallaxes[panels[i]];
    const double within_mm = physics::dxtbx_parallax_mm(
        parallax.thickness_mm / std::abs(ray.cos_incidence), parallax.attenuation_per_mm);
    fast_mm -= within_mm * dot(ray.direction, panel.fast_axis);
    slow_mm -= within_mm * dot(ray.direction, panel.slow_axis);
    return Entrance{fast_mm, slow_mm, unit(point_of(panel, shifts_mm[i], fast_mm, slow_mm))};
  });
}

std::vector<PixelView> pixel_views(const Detector& detector, const Beam& beam, Vec3 shift_mm,
                                   std::span<const int> panels, std::span<const Place> places) {
  const Vec3 forward = unit(beam.direction(0));
  const std::array<Vec3, 2> across = divergence_axes(forward);
  const Vec3 transverse = cross(forward, cross(beam.polarization_axis, forward));
  // Only an unpolarized beam may have its axis along its direction.
  const Vec3 electric = norm2(transverse) > 0 ? unit(transverse) : across[0];
  return by_ray(detector, panels, places.size(), [&](std::size_t i, const Panel& panel) {
    const auto [fast_mm, slow_mm] = panel.pixel_size_mm;
    const physics::Ray ray = physics::ray_to(
        point_of(panel, shift_mm, places[i].fast * fast_mm, places[i].slow * slow_mm),
        panel.normal());
    const Vec3 seen = Mat3{across[0], across[1], forward} * ray.direction;
    return PixelView{physics::solid_angle(ray, fast_mm * slow_mm),
                     physics::polarization(ray.direction, forward, electric, beam.kahn_factor),
                     std::acos(std::clamp(seen.z, -1.0, 1.0)), std::atan2(seen.y, seen.x)};
  });
}

} // namespace exabragg::refine
