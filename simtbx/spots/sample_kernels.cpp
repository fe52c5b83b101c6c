// The steps of a list that a crystal with a size adds. A worker finds the dose of one point of the
// lit cells, and then a worker projects the cells for one spot. Both modes do these in float32.
#include "simtbx/device/items.hpp"
#include "simtbx/model/search.hpp"
#include "simtbx/spots/builder.hpp"
#include "simtbx/spots/divider.hpp"

namespace exabragg::spots {
namespace {

using physics::Cells, physics::InEach, physics::LitCell, physics::Point;

struct LightPoints {
  static constexpr int registers = 96;

  Scene scene;
  physics::LitCell* cells;
  std::int64_t points;

  [[nodiscard]] EXABRAGG_INLINE std::int64_t count() const { return points; }

  template <class Threads>
  EXABRAGG_INLINE void operator()(const Threads& threads, std::int64_t number) const {
    const auto cell = static_cast<int>(number / Cells::points);
    const auto i = static_cast<int>(number % Cells::points);
    const LitPose& lit =
        scene.lit_poses[last_where(static_cast<int>(scene.lit_poses.size()), [&](int pose) {
          return scene.lit_poses[pose].first_cell <= cell;
        })];
    const Specimen& specimen = scene.specimens[lit.specimen];
    physics::Profile profile = specimen.profile;
    profile.sums = scene.profile_sums.data() + specimen.first_sum;
    const auto [x, volume_um3] = lit.cells.point((cell - lit.first_cell) * Cells::points + i,
                                                 specimen.solids.crystal, lit.pose, profile);
    float before = 0;
    float own = 0;
    if (volume_um3 > 0 && !scene.stopped_on_cpu()) {
      for (int s = lit.stretches.first + threads.rank(); s < lit.stretches.end();
           s += Threads::count) {
        (s < lit.first_own ? before : own) +=
            scene.stretches[s].dose_at(x, profile, specimen.mean_per_um);
      }
    }
    before = threads.sum(before);
    own = threads.sum(own);
    if (threads.rank() == 0) {
      const InEach paths = physics::Ways(specimen.solids, lit.pose.upstream()).out_from(x);
      LitCell& made = cells[cell];
      made.x[i] = x.x;
      made.y[i] = x.y;
      made.z[i] = x.z;
      made.weight[i] = volume_um3 * lit.per_volume_um3;
      made.crystal_path[i] = paths.crystal;
      made.drop_path[i] = paths.drop;
      made.dose_MGy[i] = before;
      made.added_MGy[i] = 2 * own;
    }
  }
};

/// Sums over points. A CPU keeps a sum for each point of a cell, and so fills its vectors.
class PointSums {
public:
  enum Kind : std::uint8_t { lit, passed, mass, x, y, xx, xy, yy, kinds };

  EXABRAGG_INLINE void add(int point, Kind kind, float value) {
    sums_[kind][point % width] += value;
  }

  template <class Threads>
  [[nodiscard]] EXABRAGG_INLINE float total(const Threads& threads, Kind kind) const {
    float sum = 0;
    for (const float each : sums_[kind]) {
      sum += each;
    }
    return threads.sum(sum);
  }

private:
  static constexpr int width = device::lanes_per_thread > 1 ? Cells::points : 1;

  std::array<std::array<float, width>, kinds> sums_{};
};

/// How one spot sees the lit cells. Vectors are on the solids' axes.
class Sight {
public:
  EXABRAGG_INLINE Sight(const Scene& scene, const Spot& spot, const LitPose& lit,
                        const Specimen& specimen) {
    const Projection& projection = spot.projection;
    const auto in_body = [&](Vec3f v) { return (specimen.beam_axes * v) * lit.pose.beam_axes; };
    out_ = physics::Ways(specimen.solids, in_body(projection.ray));
    if (specimen.has_footprint) {
      const auto [by_x, by_y] = shifts_of(scene.panels[spot.name.panel], projection.ray);
      by_x_ = in_body(by_x);
      by_y_ = in_body(by_y);
    }
    time_ = projection.time;
    origin_ = lit.pose.in_body({});
    const Slice table = specimen.attenuations;
    const float place = physics::lesser(
        physics::greater((projection.k - specimen.k_low) * specimen.steps_per_k, 0.0F),
        static_cast<float>(table.count - 1));
    const int step = static_cast<int>(place);
    const InEach low = scene.attenuations[table.first + step];
    const InEach high =
        scene.attenuations[physics::lesser(table.first + step + 1, table.end() - 1)];
    const float rest = place - static_cast<float>(step);
    per_um_ = {std::fma(rest, high.crystal - low.crystal, low.crystal),
               std::fma(rest, high.drop - low.drop, low.drop)};
    decay_per_MGy_ = 0.5F * specimen.fading_A2_per_MGy * static_cast<float>(norm2(spot.division.g));
  }

  /// Moments are about the place of `near`, which keeps their digits.
  EXABRAGG_INLINE void add(PointSums& sums, const LitCell& cell, Point near) const {
    using enum PointSums::Kind;
#ifndef EXABRAGG_HAS_VENDOR
#pragma GCC unroll 1 // g++ makes vector code only of a loop that it has not unrolled.
#endif
    for (int i = 0; i < Cells::points; ++i) {
      const Point at{cell.x[i], cell.y[i], cell.z[i]};
      const InEach out = out_.out_from(at);
      const float through =
          cell.weight[i] *
          physics::decay(physics::opacity(
              per_um_, {cell.crystal_path[i] + out.crystal, cell.drop_path[i] + out.drop}));
      const float left =
          through * physics::mean_decay(
                        decay_per_MGy_ * std::fma(time_.low, cell.added_MGy[i], cell.dose_MGy[i]),
                        decay_per_MGy_ * time_.length() * cell.added_MGy[i]);
      const float dx = dot(by_x_, at - near);
      const float dy = dot(by_y_, at - near);
      sums.add(i, lit, cell.weight[i]);
      sums.add(i, passed, through);
      sums.add(i, mass, left);
      sums.add(i, x, left * dx);
      sums.add(i, y, left * dy);
      sums.add(i, xx, left * dx * dx);
      sums.add(i, xy, left * dx * dy);
      sums.add(i, yy, left * dy * dy);
    }
  }

  template <class Threads>
  [[nodiscard]] EXABRAGG_INLINE ProjectedPart part_of(const Threads& threads, const PointSums& sums,
                                                      Point near) const {
    using physics::greater, physics::lesser;
    const float mass = sums.total(threads, PointSums::mass);
    if (!(mass > 1e-30F)) {
      return {};
    }
    const auto mean = [&, per_mass = physics::reciprocal(mass)](PointSums::Kind kind) {
      return per_mass * sums.total(threads, kind);
    };
    const float x = mean(PointSums::x);
    const float y = mean(PointSums::y);
    const float xx = greater(mean(PointSums::xx) - x * x, 0.0F);
    const float yy = greater(mean(PointSums::yy) - y * y, 0.0F);
    const float most = 0.99999F * physics::root(xx * yy);
    return {mass,
            x + dot(by_x_, near - origin_),
            y + dot(by_y_, near - origin_),
            xx,
            lesser(greater(mean(PointSums::xy) - x * y, -most), most),
            yy};
  }

private:
  physics::Ways out_;
  Point by_x_{}, by_y_{};
  Point origin_; ///< The laboratory's.
  InEach per_um_;
  float decay_per_MGy_;
  Interval time_;
};

/// The cells of one part of a projection.
struct Block {
  Vector<int> first, counts;

  EXABRAGG_INLINE Block(Vector<int> cells, Vector<int> blocks, int number) {
    const Vector<int> at{number / blocks.z / blocks.y, number / blocks.z % blocks.y,
                         number % blocks.z};
    const auto start = [&](int more) {
      return Vector<int>{(at.x + more) * cells.x / blocks.x, (at.y + more) * cells.y / blocks.y,
                         (at.z + more) * cells.z / blocks.z};
    };
    first = start(0);
    counts = start(1) - first;
  }

  [[nodiscard]] EXABRAGG_INLINE int count() const { return counts.x * counts.y * counts.z; }
  [[nodiscard]] EXABRAGG_INLINE Vector<int> cell(int i) const {
    return first + Vector<int>{i / counts.z / counts.y, i / counts.z % counts.y, i % counts.z};
  }
};

struct Project {
  static constexpr int registers = 128;

  Scene scene;
  List list;
  const physics::LitCell* cells;
  std::int64_t spots;

  [[nodiscard]] EXABRAGG_INLINE std::int64_t count() const { return spots; }

  template <class Threads>
  EXABRAGG_INLINE void operator()(const Threads& threads, std::int64_t number) const {
    Spot& spot = list.spots[number];
    if (spot.division.parts == 0 || scene.stopped_on_cpu()) {
      return;
    }
    Projection& projection = spot.projection;
    const LitPose& lit = scene.lit_poses[projection.pose];
    const Sight sight(scene, spot, lit, scene.specimens[lit.specimen]);
    Vec3f whole{}; // What is lit, what gets out, and what has not faded.
    float narrowest2 = 1e30F;
    for (int i = 0; i < spot.division.parts; ++i) {
      const Block block(lit.cells.counts, projection.blocks, i);
      const Point near = lit.pose.in_body(lit.cells.corner_of(block.first));
      PointSums sums;
      for (int c = threads.rank(); c < block.count(); c += Threads::count) {
        sight.add(sums, cells[lit.first_cell + lit.cells.number_of(block.cell(c))], near);
      }
      const ProjectedPart part = sight.part_of(threads, sums, near);
      whole = whole + Vec3f{sums.total(threads, PointSums::lit),
                            sums.total(threads, PointSums::passed), part.mass};
      if (part.mass > 0) {
        const auto [xx, xy, yy] = projection.point + Vec3f{part.xx, part.xy, part.yy};
        narrowest2 = physics::lesser(narrowest2, least_variance(xx, xy, yy, xx * yy - xy * xy));
      }
      if (threads.rank() == 0) {
        list.parts[projection.first_part + i] = part;
      }
    }
    if (threads.rank() == 0) {
      whole = whole + Vec3f{1e-30F, 1e-30F, 0};
      projection.factors = {lit.volume_share, whole.y / whole.x, whole.z / whole.y};
      spot.division.photons *= double{lit.factor} / whole.x;
      spot.sharpness = spot.division.sharpness = sharpness_of(narrowest2);
    }
  }
};

} // namespace

void light_cells(const Scene& scene, std::span<physics::LitCell> cells, std::int64_t* taken) {
  device::launch_shared_items<LightPoints::registers>(
      "exabragg::light cells", taken,
      LightPoints{scene, cells.data(), Cells::points * std::ssize(cells)}, true);
}

void project_spots(const Order& order, const List& list, std::int64_t spots,
                   const physics::LitCell* cells) {
  const auto is_large = [](const LitPose& lit) { return lit.cells.count() > 8; };
  device::launch_shared_items<Project::registers>(
      "exabragg::project spots", &list.counts->projections_taken,
      Project{order.scene, list, cells, spots},
      std::ranges::any_of(order.plan.lit_poses, is_large));
}

} // namespace exabragg::spots
