#include "simtbx/model/dose.hpp"

#include <algorithm>
#include <map>

namespace exabragg {

using namespace physics;

namespace {

/// What the frames of one sweep would otherwise each work out again, by the number of a step.
struct Known {
  std::vector<double> reached_um3;
  std::map<std::int64_t, double> weighted_per_fluence;
};

/// Its values depend on the sweep alone, so it changes no result.
Known& known_of(const Sample& sample) {
  constexpr std::size_t most_sweeps = 64;
  thread_local std::map<std::uint64_t, Known> sweeps;
  if (sweeps.size() > most_sweeps) {
    sweeps.clear();
  }
  return sweeps[sample.sweep_digest()];
}

struct DosedPoint {
  double weight, dose_MGy;
};

/// The points that are lit at `time`, with their doses from `stretches`.
std::vector<DosedPoint> dosed_points(const Sample& sample, double time,
                                     std::span<const Stretch> stretches, Sample::Demand demand) {
  const Sample::Lit lit = sample.lit_at(time);
  const Cells cells = sample.cells_for(lit, demand);
  const InEach per_um = sample.setting().mean_per_um;
  const Ways upstream(sample.solids(), lit.pose.upstream());
  std::vector<DosedPoint> points;
  for (int i = 0; i < Cells::points * cells.count(); ++i) {
    const auto [x, volume] = cells.point(i, sample.solids().crystal, lit.pose, sample.profile());
    if (volume > 0) {
      double dose = 0;
      for (const Stretch& stretch : stretches) {
        dose += stretch.dose_at(x, sample.profile(), per_um);
      }
      points.push_back({volume * decay(opacity(per_um, upstream.out_from(x))), dose});
    }
  }
  return points;
}

template <class Value> double weighted_mean(std::span<const DosedPoint> points, Value value) {
  double sum = 0;
  double weight = 0;
  for (const DosedPoint& point : points) {
    sum += point.weight * value(point.dose_MGy);
    weight += point.weight;
  }
  return weight > 0 ? sum / weight : 0;
}

double weighted_dose(std::span<const DosedPoint> points) {
  return weighted_mean(points, [](double dose) { return dose; });
}

double half_resolution(std::span<const DosedPoint> points, double fading_A2_per_MGy) {
  double low = 1e-6;
  double high = 1e6;
  for (int round = 0; round < 24; ++round) {
    const double d = std::sqrt(low * high);
    const double left = weighted_mean(
        points, [&](double dose) { return decay(fading_A2_per_MGy * dose / (2 * d * d)); });
    (left < 0.5 ? low : high) = d;
  }
  return low;
}

bool is_at_rest(const Course& course) {
  return course.width_deg == 0 && course.travel_um == Vec3{};
}

double rough_weighted_dose_MGy(const Sample& sample, double time) {
  const Course& course = sample.setting().course;
  const auto per_fluence = [&](std::int64_t number) {
    const auto [entry, is_new] = known_of(sample).weighted_per_fluence.try_emplace(number);
    if (is_new) {
      Course steady = course;
      steady.fluences_so_far.reset();
      const double at = std::max(static_cast<double>(number), 1e-3) * sample.step();
      steady.fluence_per_um2 = 1 / at;
      entry->second =
          weighted_dose(dosed_points(sample, at, sample.stretches_until(at, steady), {1e30, 0}));
    }
    return entry->second;
  };
  if (is_at_rest(course)) {
    return course.fluence_until(time) * per_fluence(0);
  }
  const double steps = time / sample.step();
  const auto before = static_cast<std::int64_t>(steps);
  return course.fluence_until(time) * std::lerp(per_fluence(before), per_fluence(before + 1),
                                                steps - static_cast<double>(before));
}

} // namespace

double mean_dose_MGy(const Sample& sample, double time) {
  const SampleSetting& setting = sample.setting();
  const double per_photon = setting.MGy_per_fluence / setting.crystal.volume_um3();
  if (is_at_rest(setting.course)) {
    return per_photon * sample.poses()[0].reached_um3 * setting.course.fluence_until(time);
  }
  std::vector<double>& reached = known_of(sample).reached_um3;
  double sum = 0;
  for (const auto [number, share, fluence] : setting.course.steps_until(time, sample.step())) {
    while (std::ssize(reached) < number + 2) {
      const double at = static_cast<double>(reached.size()) * sample.step();
      reached.push_back(sample.lit_at(at).reached_um3);
    }
    sum += fluence * std::lerp(reached[number], reached[number + 1], share / 2);
  }
  return per_photon * sum;
}

double rough_fading_A2(const Sample& sample) {
  constexpr double most_A2 = 5000;
  const SampleSetting& setting = sample.setting();
  const double time =
      static_cast<double>(setting.course.frames_before) + (setting.outruns_damage ? 0 : 0.5);
  return setting.fading_A2_per_MGy * time == 0
             ? 0
             : std::min(setting.fading_A2_per_MGy * rough_weighted_dose_MGy(sample, time), most_A2);
}

Dose dose_of(const Sample& sample) {
  const SampleSetting& setting = sample.setting();
  const auto end = static_cast<double>(setting.course.frames_before + 1);
  const std::vector<Stretch> stretches = sample.stretches_until(end, setting.course);
  const Sample::Demand fine{HUGE_VAL, 1e30};
  const std::vector<DosedPoint> last = dosed_points(sample, end, stretches, fine);
  Dose dose{mean_dose_MGy(sample, end), weighted_dose(last), 0, 0};
  const bool is_spared = setting.outruns_damage && setting.course.frames_before == 0;
  if (setting.fading_A2_per_MGy * dose.weighted_MGy > 0 && !is_spared) {
    dose.half_resolution_A = half_resolution(last, setting.fading_A2_per_MGy);
  }
  for (const double share : {0.0, 1 / 3., 2 / 3., 1.0}) {
    for (const DosedPoint& point : dosed_points(sample, share * end, stretches, fine)) {
      dose.greatest_MGy = std::max(dose.greatest_MGy, point.dose_MGy);
    }
  }
  return dose;
}

} // namespace exabragg
