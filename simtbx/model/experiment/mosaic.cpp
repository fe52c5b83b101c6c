#include "simtbx/model/experiment/mosaic.hpp"

#include "simtbx/model/experiment/cell.hpp"
#include "simtbx/model/experiment/forms.hpp"
#include "simtbx/model/experiment/random.hpp"

#include <deque>
#include <numeric>
#include <tuple>

namespace exabragg::experiment {
namespace {

/// The multiples of its inverse and of its inverse square fill a unit square evenly.
constexpr double plastic_number = 1.324717957244746;

/// Each of count / 2 turns and then its inverse. The identity comes first if `count` is odd.
template <class Make> std::vector<Turn> with_inverses(std::int64_t count, const Make& make) {
  std::vector<Turn> turns(static_cast<std::size_t>(count % 2), {identity.x, 0});
  const auto pairs = static_cast<std::size_t>(count / 2);
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    const Turn turn = make(pair);
    turns.insert(turns.end(), {turn, {turn.axis, -turn.angle}});
  }
  return turns;
}

std::vector<Turn> nanobragg_turns(Random& random, std::int64_t count) {
  std::vector<Turn> turns{{identity.x, 0}};
  while (std::ssize(turns) < count) {
    turns.push_back({random.direction(), std::cbrt(1 - std::pow(2 * random.uniform() - 1, 2))});
  }
  return turns;
}

std::vector<Turn> shuffled_spiral(Random& random, std::int64_t count) {
  std::vector<std::int64_t> order(static_cast<std::size_t>(count / 2));
  for (std::int64_t i = 0; i < std::ssize(order); ++i) {
    order.begin()[i] = i;
    std::swap(order.begin()[i], order.begin()[random.below(i + 1)]);
  }
  return spiral_turns(order, count);
}

/// Rotation vectors spread evenly over a normal distribution, with a variance of exactly 1. With
/// the inverses, each component takes each of the distribution's quantiles once.
std::vector<Turn> normal_turns(Random& random, std::int64_t count) {
  const auto pairs = static_cast<std::size_t>(count / 2);
  std::vector<double> sizes(pairs);
  for (std::size_t k = 0; k < pairs; ++k) {
    sizes[k] =
        normal_quantile((1 + (static_cast<double>(k) + 0.5) / static_cast<double>(pairs)) / 2);
  }
  const double squares = std::inner_product(sizes.begin(), sizes.end(), sizes.begin(), 0.0);
  const double stretch = std::sqrt(static_cast<double>(count) / (2 * squares));
  // An even sequence on (-1/2, 1/2) gives each pair its sign, and by its rank its size.
  const auto component = [&](double step) {
    const double start = random.uniform();
    std::vector<double> values(pairs);
    for (std::size_t k = 0; k < pairs; ++k) {
      values[k] = std::fmod(start + static_cast<double>(k) * step, 1) - 0.5;
    }
    std::vector<std::size_t> order(pairs);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t k) { return std::abs(values[k]); });
    for (std::size_t rank = 0; rank < pairs; ++rank) {
      values[order[rank]] = std::copysign(sizes[rank], values[order[rank]]);
    }
    return values;
  };
  const std::vector<double> y = component(1 / plastic_number);
  const std::vector<double> z = component(1 / plastic_number / plastic_number);
  return with_inverses(count, [&](std::size_t k) {
    const Vec3 vector = stretch * Vec3{sizes[k], y[k], z[k]};
    return Turn{unit(vector), norm(vector)};
  });
}

std::vector<Turn> drawn_turns(MosaicMethod method, std::int64_t count, std::int64_t seed) {
  Random random(seed, "mosaic");
  switch (method) {
  case MosaicMethod::spiral:
    return shuffled_spiral(random, count);
  case MosaicMethod::gaussian:
    return with_inverses(count,
                         [&](std::size_t) { return Turn{random.direction(), random.normal()}; });
  case MosaicMethod::nanobragg:
    return nanobragg_turns(random, count);
  default:
    return normal_turns(random, count);
  }
}

std::vector<Mat3> rotations_of(const MosaicSpread& mosaic, std::span<const Turn> turns) {
  const Vec3 spread = degree * mosaic.spread_deg;
  const Mat3 frame = unit_rows(mosaic.axes);
  std::vector<Mat3> rotations;
  rotations.reserve(turns.size());
  for (const auto& [axis, angle] : turns) {
    if (mosaic.spread_deg.is_even()) {
      rotations.push_back(rotation(axis, angle * spread.x));
    } else if (mosaic.method == MosaicMethod::normal) {
      const Vec3 stretched = (diagonal(spread) * axis) * frame;
      const double length = norm(stretched);
      rotations.push_back(length > 0 ? rotation(unit(stretched), angle * length) : identity);
    } else {
      const Vec3 shrunk{axis.x / spread.x, axis.y / spread.y, axis.z / spread.z};
      rotations.push_back(rotation(unit(axis * frame), angle / norm(shrunk)));
    }
  }
  return rotations;
}

/// Each shot of a series asks for the same domains, so a thread keeps its last few small draws.
struct Kept {
  static constexpr std::size_t most = 8;
  static constexpr std::int64_t most_domains = 20'000;

  std::tuple<MosaicMethod, std::int64_t, std::int64_t> key; ///< With the count and the seed.
  std::vector<Turn> turns;
  double spread_deg = 0; ///< Of the rotations, which is the same about every axis.
  std::vector<Mat3> rotations{};
};

} // namespace

std::vector<Turn> spiral_turns(std::span<const std::int64_t> order, std::int64_t count) {
  const auto size = static_cast<std::size_t>(count / 2);
  detail::require_count("the spiral's order", order.size(), size, size);
  const auto pairs = static_cast<double>(size);
  return with_inverses(count, [&](std::size_t k) {
    const double height = (static_cast<double>(k) + 0.5) / pairs;
    const double azimuth = std::sqrt(pi * pairs) * std::asin(height);
    const double radius = std::sqrt(1 - height * height);
    return Turn{{radius * std::cos(azimuth), radius * std::sin(azimuth), height},
                normal_quantile((1 + static_cast<double>(order[k]) / pairs) / 2)};
  });
}

void MosaicSpread::require_drawable() const {
  if (!spread_deg.is_even() && method != MosaicMethod::normal &&
      (method != MosaicMethod::spiral || spread_deg.least() == 0)) {
    detail::refuse("crystal.mosaic_spread_deg = ", spread_deg, ": spreads that differ need ",
                   R"(mosaic_method = "normal"; or they must all be above 0, and need "spiral")");
  }
}

bool MosaicSpread::is_integrable() const {
  const bool has_law =
      method == MosaicMethod::normal || (method != MosaicMethod::nanobragg && spread_deg.is_even());
  return has_law && spread_deg.greatest() <= limits::continuous_mosaic_deg.high;
}

Mosaic MosaicSpread::distribution() const {
  if (method == MosaicMethod::nanobragg) {
    detail::refuse(
        R"(the continuous method cannot integrate crystal.mosaic_method = "nanobragg": )",
        R"(give "normal", or sampling.method = "discrete")");
  }
  return {spread_deg, axes,
          method == MosaicMethod::normal ? MosaicLaw::normal : MosaicLaw::uniform_axis};
}

std::vector<Mat3> MosaicSpread::draw(std::int64_t count, std::int64_t seed) const {
  if (spread_deg.greatest() == 0) {
    return {identity};
  }
  if (count > Kept::most_domains) {
    return rotations_of(*this, drawn_turns(method, count, seed));
  }
  thread_local std::deque<Kept> recent;
  const std::tuple key{method, count, seed};
  auto kept = std::ranges::find(recent, key, &Kept::key);
  if (kept == recent.end()) {
    recent.push_front({key, drawn_turns(method, count, seed)});
    recent.resize(std::min(recent.size(), Kept::most));
    kept = recent.begin();
  }
  if (!spread_deg.is_even()) {
    return rotations_of(*this, kept->turns);
  }
  if (kept->spread_deg != spread_deg.x) {
    kept->rotations = rotations_of(*this, kept->turns);
    kept->spread_deg = spread_deg.x;
  }
  return kept->rotations;
}

} // namespace exabragg::experiment
