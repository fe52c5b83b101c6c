#include "simtbx/model/prediction/shell.hpp"

#include "simtbx/model/error.hpp"

#include <algorithm>
#include <array>

namespace exabragg::detail {
namespace {

/// A half-open range of whole steps along a line.
struct Steps {
  int begin, end;
};

/// The steps n, from -`most` to `most`, for which `start` + n `step` is within `radius` of 0.
Steps inside(Vec3 start, Vec3 step, double radius, double most) {
  const double scale = 1 / norm2(step);
  const double middle = -dot(start, step) * scale;
  const double half2 = middle * middle - (norm2(start) - radius * radius) * scale;
  if (radius < 0 || half2 < 0) {
    return {0, 0};
  }
  const double half = std::sqrt(half2);
  return {static_cast<int>(std::clamp(std::ceil(middle - half), -most, most + 1)),
          static_cast<int>(std::clamp(std::floor(middle + half) + 1, -most, most + 1))};
}

void require_few(std::string_view what, double count) {
  if (count > limits::predicted_reflections) {
    refuse("predicting the spots of this cell takes over ", limits::predicted_reflections, what,
           ": give sampling.d_min_A, or a larger one");
  }
}

} // namespace

std::vector<Miller> indices_in(const Shell& shell, const Mat3& reciprocal_cell) {
  const Mat3 cell = inverse(reciprocal_cell);
  const Mat3 steps = transpose(reciprocal_cell);
  // No amplitude can be listed beyond the limit on indices.
  const auto most = [&](int axis) {
    return static_cast<int>(std::min<double>(shell.q_max * norm(cell[axis]), limits::miller_index));
  };
  std::array<int, 3> axes{0, 1, 2};
  std::ranges::sort(axes, {}, most); // The longest axis runs along the columns.
  const int outer = axes[0];
  const int inner = axes[1];
  const int along = axes[2];
  const Miller highest{most(outer), most(inner), most(along)};
  require_few(" columns of indices", (2.0 * highest.x + 1) * (2.0 * highest.y + 1));

  const auto for_each_run = [&](const auto& visit) {
    for (int i = -highest.x; i <= highest.x; ++i) {
      for (int j = -highest.y; j <= highest.y; ++j) {
        const Vec3 start = Vec3{1.0 * i, 1.0 * j, 0} * Mat3{steps[outer], steps[inner], {}};
        const auto within = [&](double k, double radius) {
          return inside(multiply_add(k, shell.beam, start), steps[along], radius, highest.z);
        };
        const Steps resolved = within(0, shell.q_max);
        if (resolved.begin == resolved.end) {
          continue;
        }
        const Steps ball = within(shell.k_high, shell.k_high + shell.reach);
        const Steps hole = within(shell.k_low, shell.k_low - shell.reach);
        const int begin = std::max(resolved.begin, ball.begin);
        const int end = std::min(resolved.end, ball.end);
        visit(i, j, Steps{begin, std::min(end, hole.begin)});
        visit(i, j, Steps{std::max(begin, hole.end), end});
      }
    }
  };
  double count = 0;
  for_each_run([&](int /*i*/, int /*j*/, Steps run) { count += std::max(run.end - run.begin, 0); });
  require_few(" reflections", count);

  std::vector<Miller> indices;
  indices.reserve(static_cast<std::size_t>(count));
  const Mat3 to_index{identity[outer], identity[inner], identity[along]};
  for_each_run([&](int i, int j, Steps run) {
    for (int n = run.begin; n < run.end; ++n) {
      indices.push_back((Miller{i, j, n}.as<double>() * to_index).as<int>());
    }
  });
  return indices;
}

} // namespace exabragg::detail
