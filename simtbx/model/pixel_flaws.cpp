#include "simtbx/model/pixel_flaws.hpp"

#include "simtbx/model/limits.hpp"
#include "simtbx/model/philox.hpp"

#include <algorithm>
#include <bitset>

namespace exabragg {
namespace {

/// The last word of the counter. A pixel's own noise has small numbers in its upper half.
enum Purpose : std::uint32_t { map_node = 0xFFFF0000, hot_gap };

/// Two numbers that are uniform on (0, 1).
std::array<double, 2> uniform_pair(std::int64_t seed, std::array<std::uint32_t, 4> counter) {
  auto [a, b, c, d] = counter;
  for (std::uint32_t round = 0; round < detail::philox_rounds; ++round) {
    detail::philox_round(a, b, c, d, static_cast<std::uint64_t>(seed), round);
  }
  return {(a + 0.5) * 0x1p-32, (b + 0.5) * 0x1p-32};
}

/// The weights of a quadratic B-spline's nodes at one place, scaled so that their squares sum to 1.
struct Knot {
  int first;
  Vec3 weights;

  Knot(int pixel, double per_pixel) : first(static_cast<int>((pixel + 0.5) * per_pixel)) {
    const double t = (pixel + 0.5) * per_pixel - first;
    weights = unit(Vec3{(1 - t) * (1 - t), 1 + 2 * t * (1 - t), t * t});
  }
};

/// The map is a spline through standard normal numbers on a square grid of each panel.
class FlawFinder {
public:
  FlawFinder(const Detector& detector, const FlawPattern& pattern)
      : detector_(detector), pattern_(pattern) {}

  /// For the pixels from `first` on. `flaws` starts as zeros.
  void fill(std::int64_t first, std::span<Flaw> flaws) {
    for (std::size_t done = 0; done < flaws.size() && pattern_.smooth_px > 0;) {
      const PixelAddress start = detector_.address(first + static_cast<std::int64_t>(done));
      const auto in_row =
          static_cast<std::size_t>(detector_.panels()[start.panel].size[0] - start.fast);
      fill_row(start, flaws.subspan(done, std::min(in_row, flaws.size() - done)));
      done += in_row;
    }
    for (std::int64_t i = 0; i < std::ssize(flaws) && pattern_.hot_fraction > 0; ++i) {
      flaws[i] = static_cast<Flaw>(flaws[i] | static_cast<int>(is_hot_pixel(first + i)));
    }
  }

private:
  static constexpr int block = 4096;
  static constexpr int kept_columns = 1024, kept_rows = 4;

  struct Node {
    std::array<int, 3> place{-1, -1, -1};
    double value = 0;
  };

  void fill_row(PixelAddress start, std::span<Flaw> flaws) {
    const double per_pixel = 1 / pattern_.smooth_px;
    const Knot down(start.slow, per_pixel);
    const auto column = [&](int number) {
      const auto at = [&](int row) { return node(start.panel, down.first + row, number); };
      return dot(down.weights, Vec3{at(0), at(1), at(2)});
    };
    int held = -1;
    Vec3 columns{};
    for (int i = 0; i < std::ssize(flaws); ++i) {
      const Knot along(start.fast + i, per_pixel);
      if (along.first != held) {
        held = along.first;
        columns = {column(held), column(held + 1), column(held + 2)};
      }
      const double deviations = std::clamp(dot(along.weights, columns), -7.0, 7.0);
      flaws[i] =
          static_cast<Flaw>(2 * static_cast<int>(std::rint(flaw_steps_per_deviation * deviations)));
    }
  }

  double node(int panel, int row, int column) {
    Node& kept = nodes_[row % kept_rows * kept_columns + column % kept_columns];
    if (const std::array place{panel, row, column}; kept.place != place) {
      const auto word = [](int number) { return static_cast<std::uint32_t>(number); };
      const auto [u, v] =
          uniform_pair(pattern_.seed, {word(column), word(row), word(panel), map_node});
      kept = {place, std::sqrt(-2 * std::log(u)) * std::cos(2 * pi * v)};
    }
    return kept.value;
  }

  /// The gaps between a block's hot pixels are geometric.
  bool is_hot_pixel(std::int64_t pixel) {
    if (const std::int64_t number = pixel / block; number != hot_block_) {
      hot_block_ = number;
      hot_.reset();
      double place = -1;
      for (std::uint32_t draw = 0;; ++draw) {
        const double u = uniform_pair(pattern_.seed,
                                      {static_cast<std::uint32_t>(number),
                                       static_cast<std::uint32_t>(number >> 32), draw, hot_gap})[0];
        place += 1 + std::floor(std::log(u) / std::log1p(-pattern_.hot_fraction));
        if (place >= block) {
          break;
        }
        hot_.set(static_cast<std::size_t>(place));
      }
    }
    return hot_[static_cast<std::size_t>(pixel % block)];
  }

  const Detector& detector_;
  FlawPattern pattern_;
  std::vector<Node> nodes_ = std::vector<Node>(std::size_t{kept_rows} * kept_columns);
  std::int64_t hot_block_ = -1;
  std::bitset<block> hot_;
};

} // namespace

std::vector<Flaw> flaws_of(const Detector& detector, const FlawPattern& pattern) {
  limits::require_memory("the map of noise.correlated_calibration and noise.hot_pixel_fraction",
                         static_cast<double>(detector.pixel_count()) * sizeof(Flaw),
                         limits::host_memory_bytes());
  std::vector<Flaw> flaws(static_cast<std::size_t>(detector.pixel_count()));
  FlawFinder(detector, pattern).fill(0, flaws);
  return flaws;
}

std::vector<Flaw> flaws_of(const Detector& detector, const FlawPattern& pattern,
                           std::span<const std::int64_t> pixels) {
  std::vector<Flaw> flaws(pixels.size());
  FlawFinder finder(detector, pattern);
  for (std::size_t first = 0, end = 0; first < pixels.size(); first = end) {
    for (++end; pixels[first] >= 0 && end < pixels.size() && pixels[end] == pixels[end - 1] + 1;) {
      ++end;
    }
    if (pixels[first] >= 0) {
      finder.fill(pixels[first], std::span(flaws).subspan(first, end - first));
    }
  }
  return flaws;
}

} // namespace exabragg
