#include "simtbx/model/sample.hpp"

#include "simtbx/model/digest.hpp"
#include "simtbx/model/quadrature.hpp"

#include <algorithm>

namespace exabragg {

using namespace physics;

namespace {

/// Spots that leave sideways may still get out, and the kernel divides by the mean for them.
constexpr double least_transmission = 1e-9;

/// Gauss and Legendre's nodes from 0 to 1, each with the part of the line that it weighs.
template <int count> std::span<const Node> gauss_nodes() {
  static const std::array<Node, count> nodes = [] {
    std::array<Node, count> made{};
    double below = 0;
    for (int i = 0; i < count; ++i) {
      const auto [place, weight] = detail::gauss_legendre(count - 1 - i, count);
      made[i] = {static_cast<float>(place),
                 {static_cast<float>(below), static_cast<float>(below + weight)}};
      below += weight;
    }
    return made;
  }();
  return nodes;
}

Node stretched(Node node, Interval over) {
  return {over.at(node.place), {over.at(node.part.low), over.at(node.part.high)}};
}

/// The lit part of one of the beam's rays.
struct Ray {
  double u, v;
  Interval t;
  double volume_um3;
};

/// Finds the moments. Then shears the cell so that its coordinates are uncorrelated, and fits it
/// round the rays.
void measure(Sample::Lit& lit, std::span<const Ray> rays, Interval level) {
  const auto middle = [](const Ray& ray) { return Vec3{ray.u, ray.v, ray.t.at(0.5F)}; };
  const double volume = lit.volume_um3;
  Vec3& mean = lit.middle_um;
  for (const Ray& ray : rays) {
    mean = multiply_add(ray.volume_um3 / volume, middle(ray), mean);
  }
  Vec3 with_u{};
  Vec3 with_v{};
  for (const Ray& ray : rays) {
    const Vec3 offset = middle(ray) - mean;
    with_u = multiply_add(ray.volume_um3 / volume * offset.x, offset, with_u);
    with_v = multiply_add(ray.volume_um3 / volume * offset.y, offset, with_v);
    lit.variances_um2.z +=
        ray.volume_um3 / volume * (square(offset.z) + square(ray.t.length()) / 12);
  }
  lit.variances_um2.x = with_u.x;
  lit.variances_um2.y = with_v.y;
  constexpr double least_um2 = 1e-12;
  const Vec3 by_u = 1 / (with_u.x + least_um2) * with_u;
  const Vec3 rest = with_v - with_u.y * by_u;
  const double t_by_v = rest.z / (std::max(rest.y, 0.0) + least_um2);
  const Vec3 shear{by_u.y, by_u.z - t_by_v * by_u.y, t_by_v};

  std::array<double, 2> v{HUGE_VAL, -HUGE_VAL};
  std::array<double, 2> t = v;
  for (const Ray& ray : rays) {
    const double up = ray.v - shear.x * ray.u;
    const double shift = shear.y * ray.u + shear.z * ray.v;
    v = {std::min(v[0], up), std::max(v[1], up)};
    t = {std::min(t[0], ray.t.low - shift), std::max(t[1], ray.t.high - shift)};
  }
  lit.cell = {{1, 1, 1},
              Vec3{level.low, v[0], t[0]}.as<float>(),
              Vec3{level.length(), v[1] - v[0], t[1] - t[0]}.as<float>(),
              shear.as<float>()};
}

/// Cells are merged into a footprint's parts, and two points give a cut cell's shape only roughly.
double cells_for_footprint(double parts) {
  return parts < 0.15 ? 1 : (parts <= 2 ? 4 : std::max(2 * std::ceil(parts / 2), 6.0));
}

} // namespace

double SizedBody::volume_um3() const {
  const double share =
      shape == BodyShape::box ? 1 : (shape == BodyShape::cylinder ? pi / 4 : pi / 6);
  return share * size_um.x * size_um.y * size_um.z;
}

double SizedBody::longest_um() const { return std::max({size_um.x, size_um.y, size_um.z}); }

Sample::Sample(SampleSetting setting)
    : setting_(std::move(setting)),
      solids_{Solid::of(setting_.crystal.shape, setting_.crystal.size_um),
              Solid::of(setting_.drop.shape, setting_.drop.size_um)},
      profile_(setting_.profile.spread_over(setting_.beam_size_um, setting_.aperture_um)) {
  const Course& course = setting_.course;
  const int count = static_cast<int>(
      std::clamp(std::ceil(std::abs(course.width_deg) - 1e-6), 1.0, 1.0 * most_poses));
  double passed_um3 = 0;
  for (int i = 0; i < count; ++i) {
    poses_.push_back(lit_at(static_cast<double>(course.frames_before) + (i + 0.5) / count));
    lit_volume_um3_ += poses_.back().volume_um3 / count;
    passed_um3 += poses_.back().passed_um3 / count;
  }
  if (lit_volume_um3_ > 0) {
    transmission_ = std::clamp(passed_um3 / lit_volume_um3_, least_transmission, 1.0);
  }
}

Sample::Lit Sample::survey(const SizedBody& body, const Pose& pose) const {
  const Solid solid = Solid::of(body.shape, body.size_um);
  const auto covers = [&](const Profile::Axis& axis, int i) {
    return axis.per_detail == 0 &&
           std::abs(pose.centre[i]) + solid.support(pose.beam_axes[i]) <= axis.half;
  };
  const bool is_bathed = covers(profile_.u, 0) && covers(profile_.v, 1);
  const bool is_thin = setting_.mean_per_um.crystal * body.longest_um() < 0.05;
  const std::span<const Node> nodes = is_bathed && is_thin ? gauss_nodes<8>() : gauss_nodes<20>();
  const LitRegion region(solid, pose, profile_);
  const Chords chords(solid, pose);
  const bool is_drop = &body == &setting_.drop;
  const Chords others(is_drop ? solids_.crystal : solids_.drop, pose);
  const InEach per_um = setting_.mean_per_um;

  Lit lit{pose};
  std::vector<Ray> rays;
  rays.reserve(nodes.size() * nodes.size());
  const Interval level = region.level();
  float reach2 = 0;
  for (const Node across : nodes) {
    const Node u = stretched(across, level);
    const Interval upwards = region.upwards(u.place);
    for (const Node up : nodes) {
      const Node v = stretched(up, upwards);
      const Interval t = chords.at(u.place, v.place);
      const double whole = double{u.part.length()} * v.part.length() * t.length();
      if (!(whole > 0)) {
        continue;
      }
      const double volume = whole * profile_.at(u, v);
      const Interval other = others.at(u.place, v.place);
      const auto [inner, outer] = is_drop ? std::pair(other, t) : std::pair(t, other);
      rays.push_back({u.place, v.place, t, volume});
      lit.volume_um3 += volume;
      lit.reached_um3 += volume * mean_decay(per_um.drop * greater(inner.low - outer.low, 0.0F),
                                             per_um.crystal * inner.length());
      lit.passed_um3 += volume * decay(opacity(per_um, {inner.length(), outer.length()}));
      reach2 = greater(reach2, norm2(Point{u.place, v.place, greater(-t.low, t.high)}));
    }
  }
  if (lit.volume_um3 > 0) {
    measure(lit, rays, level);
    lit.reach_um = 1.1 * std::sqrt(reach2);
    const double correction = is_bathed ? body.volume_um3() / lit.volume_um3 : 1;
    for (double* volume : {&lit.volume_um3, &lit.reached_um3, &lit.passed_um3}) {
      *volume *= correction;
    }
  }
  return lit;
}

Sample::Lit Sample::lit_at(double time) const {
  return survey(setting_.crystal, setting_.course.pose_at(time));
}

std::array<double, 2> Sample::lit_drop() const {
  double volume = 0;
  double passed = 0;
  for (const Lit& crystal : poses_) {
    const Lit all = survey(setting_.drop, crystal.pose);
    volume += std::max(all.volume_um3 - crystal.volume_um3, 0.0);
    passed += std::max(all.passed_um3 - crystal.passed_um3, 0.0);
  }
  return {volume / static_cast<double>(poses_.size()),
          volume > 0 ? std::clamp(passed / volume, least_transmission, 1.0) : 1};
}

Sample::Source Sample::source() const {
  Source source;
  if (!setting_.has_footprint || lit_volume_um3_ == 0) {
    return source;
  }
  const Mat3 to_lab = transpose(setting_.course.beam_axes);
  Vec3 squares{};
  for (const Lit& lit : poses_) {
    const double share = lit.volume_um3 / lit_volume_um3_ / static_cast<double>(poses_.size());
    const Vec3 middle = to_lab * lit.middle_um;
    const auto square_along = [&](int axis) {
      return square(middle[axis]) + dot(diagonal(to_lab[axis]) * to_lab[axis], lit.variances_um2);
    };
    source.middle_um = multiply_add(share, middle, source.middle_um);
    squares = multiply_add(share, Vec3{square_along(0), square_along(1), square_along(2)}, squares);
    source.reach_um = std::max(source.reach_um, lit.reach_um);
  }
  const auto deviation = [&](int axis) {
    return std::sqrt(std::max(squares[axis] - square(source.middle_um[axis]), 0.0));
  };
  source.deviations_um = {deviation(0), deviation(1), deviation(2)};
  return source;
}

double Sample::dose_bound_MGy() const {
  const Course& course = setting_.course;
  return setting_.MGy_per_fluence * profile_.peak *
         course.fluence_until(static_cast<double>(course.frames_before + 1));
}

Cells Sample::cells_for(const Lit& lit, Demand demand) const {
  Cells cells = lit.cell;
  if (lit.volume_um3 == 0) {
    return cells;
  }
  double per_um = 0;
  for (const auto [crystal, drop] : setting_.attenuations_per_um) {
    per_um = std::max({per_um, double{crystal}, double{drop}});
  }
  const double thickness = per_um * setting_.crystal.longest_um();
  const double decays = demand.decay_per_MGy * dose_bound_MGy();
  const Course& course = setting_.course;
  const double narrowest_um = std::ranges::min(setting_.beam_size_um);
  const bool is_pictured = profile_.sums != nullptr; // Its pixels' edges are steps in the dose.
  const Matrix<float> edges = cells.edges();
  const auto count_along = [&](int axis, double details) {
    const double length = norm(edges[axis]);
    // The paths' lengths have an infinite slope at a round outline.
    const bool is_rounded = axis < 2 && setting_.crystal.shape != BodyShape::box;
    const double more = is_rounded ? 6 * std::pow(per_um * length, 2 / 3.) : per_um * length;
    const double for_absorption = thickness < 0.01 ? 1 : (thickness < 0.2 ? 2 : 3) + more;
    // A narrow beam burns a turning crystal most where it meets the axis.
    const double for_core = course.width_deg != 0 ? 1.5 * length / narrowest_um : 0;
    const double for_damage = decays < 0.01 ? 1
                                            : std::max(std::min(3 + 2.5 * std::sqrt(decays), 10.0) *
                                                           (is_pictured && axis < 2 ? 2 : 1),
                                                       for_core);
    const double for_footprint =
        setting_.has_footprint ? cells_for_footprint(length / demand.footprint_um) : 1;
    const double most = std::max({details / 2, for_absorption, for_damage, for_footprint});
    return static_cast<int>(std::min(std::round(most + 0.4), 1.0 * most_cells_along));
  };
  cells.counts = {count_along(0, cells.step.x * profile_.u.per_detail),
                  count_along(1, cells.step.y * profile_.v.per_detail), count_along(2, 0)};
  const Point counts = cells.counts.as<float>();
  cells.step = {cells.step.x / counts.x, cells.step.y / counts.y, cells.step.z / counts.z};
  return cells;
}

double Sample::step() const { return setting_.course.step_for(setting_.crystal.longest_um()); }

Stretch Sample::stretch(double from, double to, double fluence_per_um2) const {
  const Pose first = setting_.course.pose_at(from);
  const Pose last = setting_.course.pose_at(to);
  return {first, last, Ways(solids_, unit(first.upstream() + last.upstream())),
          static_cast<float>(setting_.MGy_per_fluence * fluence_per_um2)};
}

std::vector<Stretch> Sample::stretches_until(double time, const Course& course) const {
  const double length = step();
  std::vector<Stretch> stretches;
  for (const auto [number, share, fluence] : course.steps_until(time, length)) {
    const double from = static_cast<double>(number) * length;
    stretches.push_back(stretch(from, from + share * length, fluence));
  }
  return stretches;
}

Sample::Past Sample::past_of(int pose) const {
  const Course& course = setting_.course;
  if (setting_.fading_A2_per_MGy * dose_bound_MGy() == 0) {
    return {};
  }
  const double length = setting_.outruns_damage ? 0 : 1 / static_cast<double>(poses_.size());
  const double start = static_cast<double>(course.frames_before) + pose * length;
  Past past{stretches_until(start, course), 0};
  past.first_own = static_cast<int>(past.stretches.size());
  const int pieces = static_cast<int>(std::min(std::ceil(0.5 * length / step()), 64.0));
  for (int i = 0; i < pieces; ++i) {
    const double from = start + 0.5 * length * i / pieces;
    const double to = start + 0.5 * length * (i + 1) / pieces;
    past.stretches.push_back(stretch(from, to, (to - from) * course.fluence_per_um2));
  }
  return past;
}

std::uint64_t Sample::sweep_digest() const {
  const SampleSetting& s = setting_;
  const Course& course = s.course;
  return detail::Digest()
      .add(s.crystal.shape, s.crystal.size_um, s.drop.shape, s.drop.size_um, course.body_axes,
           course.offset_um, course.travel_um, course.axis, course.first_deg, course.width_deg,
           course.beam_axes, s.profile.digest(), s.beam_size_um, s.aperture_um,
           s.mean_per_um.crystal, s.mean_per_um.drop, s.MGy_per_fluence)
      .value();
}

} // namespace exabragg
