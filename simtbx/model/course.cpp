#include "simtbx/model/course.hpp"

#include "simtbx/model/error.hpp"

#include <algorithm>

namespace exabragg {

physics::Pose Course::pose_at(double time) const {
  const Mat3 to_beam = beam_axes * rotation(axis, (first_deg + time * width_deg) * (pi / 180));
  return {(to_beam * transpose(body_axes)).as<float>(),
          (to_beam * (offset_um + time * travel_um)).as<float>()};
}

double Course::fluence_until(double time) const {
  if (!fluences_so_far) {
    return time * fluence_per_um2;
  }
  const std::vector<double>& sums = *fluences_so_far;
  const std::size_t frame = std::min(static_cast<std::size_t>(time), sums.size() - 2);
  return std::lerp(sums[frame], sums[frame + 1], time - static_cast<double>(frame));
}

double Course::step_for(double length_um) const {
  constexpr double longer_than_any_sweep = 1e10;
  return 1 / std::max({std::abs(width_deg) / step_deg, norm(travel_um) / (length_um / 16),
                       1 / longer_than_any_sweep});
}

std::vector<Course::Step> Course::steps_until(double time, double step) const {
  constexpr std::int64_t most_steps = 10'000;
  const auto whole = static_cast<std::int64_t>(time / step);
  const std::int64_t period = travel_um == Vec3{} ? 360 / step_deg : whole + 1;
  if (period > most_steps) {
    detail::refuse("scan.travel_um = ", travel_um, ": the dose of ", std::ceil(time),
                   " such frames would take over ", most_steps,
                   " steps to follow; give fewer frames, or less travel");
  }
  const auto until = [&](std::int64_t number) {
    return fluence_until(static_cast<double>(number) * step);
  };
  std::vector<Step> steps;
  for (std::int64_t first = 0; first < std::min(whole, period); ++first) {
    double fluence = 0;
    if (fluences_so_far) {
      for (std::int64_t number = first; number < whole; number += period) {
        fluence += until(number + 1) - until(number);
      }
    } else {
      fluence = until((whole - first + period - 1) / period);
    }
    steps.push_back({first, 1, fluence});
  }
  if (const double share = time / step - static_cast<double>(whole); share > 0) {
    steps.push_back({whole % period, share, fluence_until(time) - until(whole)});
  }
  return steps;
}

} // namespace exabragg
