#include "simtbx/check/sample_tracer.hpp"

#include <algorithm>
#include <numeric>

namespace exabragg::detail {
namespace {

constexpr Vec3 upstream{0, 0, 1};

bool holds(const SizedBody& body, Vec3 x) {
  const Vec3 r{2 * x.x / body.size_um.x, 2 * x.y / body.size_um.y, 2 * x.z / body.size_um.z};
  if (body.shape == BodyShape::ellipsoid) {
    return norm2(r) <= 1;
  }
  const bool across = body.shape == BodyShape::box ? std::max(std::abs(r.x), std::abs(r.y)) <= 1
                                                   : r.x * r.x + r.y * r.y <= 1;
  return across && std::abs(r.z) <= 1;
}

/// By bisection.
double way_out(const SizedBody& body, Vec3 x, Vec3 direction) {
  double inside = 0;
  double outside = norm(body.size_um);
  for (int round = 0; round < 12; ++round) {
    const double middle = (inside + outside) / 2;
    (holds(body, x + middle * direction) ? inside : outside) = middle;
  }
  return (inside + outside) / 2;
}

double transmitted(const SampleSetting& s, physics::InEach per_um, Vec3 x, Vec3 direction) {
  const double own = way_out(s.crystal, x, direction);
  const double beyond = per_um.drop > 0 ? way_out(s.drop, x, direction) - own : 0;
  return std::exp(-per_um.crystal * own - per_um.drop * beyond);
}

/// Half of the width and of the height that have light.
std::array<double, 2> lit_halves(const SampleSetting& s) {
  const double reach = s.profile.kind() == BeamProfile::Kind::gaussian ? 2 : 0.5;
  const std::array<double, 2> opening = s.aperture_um.value_or(std::array{HUGE_VAL, HUGE_VAL});
  return {std::min(reach * s.beam_size_um[0], opening[0] / 2),
          std::min(reach * s.beam_size_um[1], opening[1] / 2)};
}

double fluence_at(const SampleSetting& s, Vec3 r) {
  const std::array<double, 2> halves = lit_halves(s);
  if (std::abs(r.x) >= halves[0] || std::abs(r.y) >= halves[1]) {
    return 0;
  }
  if (s.profile.kind() == BeamProfile::Kind::picture) {
    const auto [rows, columns] = s.profile.shape();
    const std::span<const double> values = s.profile.values();
    const auto place = [](double share, std::int64_t count) {
      return static_cast<std::int64_t>(share * static_cast<double>(count));
    };
    const std::int64_t row = place(0.5 - r.y / s.beam_size_um[1], rows);
    const std::int64_t column = place(0.5 + r.x / s.beam_size_um[0], columns);
    return values[row * columns + column] * static_cast<double>(values.size()) /
           std::accumulate(values.begin(), values.end(), 0.0);
  }
  double fluence = 1;
  for (int axis = 0; axis < 2 && s.profile.kind() == BeamProfile::Kind::gaussian; ++axis) {
    const double scale = 2 * std::sqrt(std::log(2.0)) / s.beam_size_um[axis];
    fluence *= std::exp(-std::pow(scale * r[axis], 2)) * scale * s.beam_size_um[axis] /
               std::sqrt(pi) / std::erf(scale * halves[axis]);
  }
  return fluence;
}

/// The sample at one time.
struct Placed {
  Mat3 to_body;
  Vec3 centre;

  Placed(const Course& course, double time) {
    const Mat3 turn =
        rotation(course.axis, (course.first_deg + time * course.width_deg) * pi / 180);
    to_body = course.body_axes * transpose(turn);
    centre = turn * (course.offset_um + time * course.travel_um);
  }
};

/// `shift` moves the sum's times, so that its error averages out over photons.
double dose_until(const SampleSetting& s, Vec3 x, double time, double shift) {
  constexpr int steps = 48;
  double fluence = 0;
  for (int step = 0; step < steps; ++step) {
    const Placed then(s.course, time * (step + shift) / steps);
    if (const double lit = fluence_at(s, x * then.to_body + then.centre); lit > 0) {
      fluence += lit * transmitted(s, s.mean_per_um, x, then.to_body * upstream);
    }
  }
  return s.MGy_per_fluence * s.course.fluence_per_um2 * time * fluence / steps;
}

} // namespace

SamplePoint trace_in_sample(const Sample& sample, Vec3 uniform, double angle, Vec3 ray, double k,
                            double inverse_d2) {
  const SampleSetting& s = sample.setting();
  const Course& course = s.course;
  const double spare = std::fmod(1e3 * (uniform.x + uniform.y), 1);
  const double time = course.width_deg == 0
                          ? static_cast<double>(course.frames_before) + spare
                          : (angle * 180 / pi - course.first_deg) / course.width_deg;
  const Placed now(course, time);

  // The point is drawn in the crystal's box, or in a box round the beam if that is smaller.
  const Vec3 centred = uniform - Vec3{0.5, 0.5, 0.5};
  const std::array<double, 2> halves = lit_halves(s);
  const Vec3 in_beam{2 * halves[0], 2 * halves[1], norm(s.crystal.size_um)};
  double volume = determinant(diagonal(s.crystal.size_um));
  Vec3 r = diagonal(s.crystal.size_um) * centred * now.to_body + now.centre;
  if (determinant(diagonal(in_beam)) < volume) {
    volume = determinant(diagonal(in_beam));
    r = diagonal(in_beam) * centred + Vec3{0, 0, now.centre.z};
  }
  const Vec3 x = now.to_body * (r - now.centre);
  double weight = holds(s.crystal, x) ? fluence_at(s, r) : 0;
  if (weight > 0) {
    const auto last = static_cast<double>(s.attenuations_per_um.size() - 1);
    const double knot = last == 0 ? 0 : last * (k - s.k_low) / (s.k_high - s.k_low);
    const physics::InEach per_um = s.attenuations_per_um[std::lround(std::clamp(knot, 0.0, last))];
    weight *= transmitted(s, per_um, x, now.to_body * upstream) *
              transmitted(s, per_um, x, now.to_body * ray);
    const double until = s.outruns_damage ? static_cast<double>(course.frames_before) : time;
    if (s.fading_A2_per_MGy * s.MGy_per_fluence * until > 0) {
      const double dose = dose_until(s, x, until, std::fmod(1e3 * spare, 1));
      weight *= std::exp(-s.fading_A2_per_MGy * dose * inverse_d2 / 2);
    }
  }
  return {s.has_footprint ? r : Vec3{},
          weight * volume / (sample.lit_volume_um3() * sample.transmission())};
}

} // namespace exabragg::detail
