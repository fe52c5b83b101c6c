#include "simtbx/model/prediction/cones.hpp"

#include <algorithm>

namespace exabragg::detail {
namespace {

constexpr double tiny = 1e-100;

/// A turn keeps the length of g and so the Bragg angle θ: it draws a spot out along its powder ring
/// alone. This adds cones along both edges of that arc, and returns false if it is too long.
bool add_arc(std::vector<Cone>& cones, Vec3 g, Vec3 beam, const Leeway& leeway) {
  constexpr double longest = 0.2; // The sine of a quarter of the arc.
  const double length = norm(g);
  const double angle = leeway.turn + 1.02 * leeway.radius / length; // It bounds the arc sine.
  if (angle > longest) {
    return false;
  }
  const double along = dot(g, beam);
  const Vec3 across = multiply_add(-along, beam, g);
  const double sin_nominal = -along / length;
  const double cos_nominal = norm(across) / length;
  const double slack = angle * (cos_nominal + angle / 2);
  const double sin_low =
      std::max((length - leeway.radius) / (2 * leeway.k_high), sin_nominal - slack);
  const double sin_high =
      std::min((length + leeway.radius) / (2 * leeway.k_low), sin_nominal + slack);
  if (sin_low > sin_high) {
    return true;
  }
  // By the haversine formula, this bounds the sine of half the change in azimuth.
  const double cos_high = std::sqrt(std::max(1 - sin_high * sin_high, 0.0));
  const double half = angle / (2 * std::sqrt(cos_high * cos_nominal + tiny));
  if (half > longest) {
    return false;
  }
  const Vec3 outwards = unit(across);
  const Vec3 middle = (1 - 2 * half * half) * outwards;
  const Vec3 aside = 2 * half * std::sqrt(1 - half * half) * cross(beam, outwards);
  for (const double sine : {sin_low, sin_high}) {
    const double sin_2theta = 2 * sine * std::sqrt(1 - sine * sine);
    const double bulge = 0.6 * sin_2theta * half * half; // An arc lies this far outside its chord.
    for (const Vec3 azimuth : {middle - aside, outwards, middle + aside}) {
      cones.push_back({multiply_add(sin_2theta, azimuth, (1 - 2 * sine * sine) * beam),
                       bulge + leeway.divergence});
    }
  }
  return true;
}

} // namespace

void add_cones(std::vector<Cone>& cones, Vec3 g, Vec3 beam, const Leeway& leeway) {
  const double length = norm(g);
  const double radius = leeway.reach(length);
  // The sphere passes at s from the ball's centre where |g + k i| = k + s; s falls as k rises.
  const double along = dot(g, beam);
  const double excess = length * length - radius * radius;
  const double first = std::max(excess / (2 * std::max(radius - along, tiny)), leeway.k_low);
  const double last =
      std::min(std::abs(excess) / (2 * std::max(-radius - along, tiny)), leeway.k_high);
  if (first > last || (radius > 2 * leeway.radius && add_arc(cones, g, beam, leeway))) {
    return;
  }
  for (const double k : {first, last}) {
    const Vec3 ray = multiply_add(k, beam, g);
    const double scale = 1 / std::max(norm(ray), tiny);
    cones.push_back({scale * ray, scale * radius + leeway.divergence});
    if (first == last) {
      break;
    }
  }
}

} // namespace exabragg::detail
