// Rules that replace a uniform distribution on a line, such as a channel or a frame, by a few
// Gaussians. Gaussians convolve in closed form, and a line that is blurred needs few of them.
#pragma once

#include "simtbx/physics/functions.hpp"

#include <span>

namespace exabragg::physics {

/// One Gaussian of a rule for the line from -1/2 to 1/2.
struct LineNode {
  double weight, mean, deviation;
};

/// The nodes of the rules with 1, 2, ... 9 Gaussians, one rule after another.
std::span<const LineNode> line_nodes();

/// A line cut into equal segments, each of which is replaced by the rule with `order` Gaussians.
struct LineRule {
  static constexpr int highest_order = 8;
  /// The other rules ripple unless they are blurred. This one is flat, but has soft ends.
  static constexpr int flat_order = 9;
  static constexpr double most_segments = 1 << 24;

  int segments = 1, order = 1;

  /// `blurred` is the line's length in deviations of the Gaussian that blurs it. A box, such as a
  /// pixel, smooths less than a Gaussian does: `boxed` is the length in deviations of a blur to
  /// which a quarter of each box has been added. The result is within 0.3 % of the true peak.
  static EXABRAGG_INLINE LineRule of(double blurred, double boxed) {
    constexpr double longest = 16.3;
    constexpr double longest_boxed = 12.6;
    const int segments = rounded_up(lesser(blurred * (1 / longest), boxed * (1 / longest_boxed)));
    const auto over = [&](double length) { return blurred > length * segments ? 1 : 0; };
    return {segments, 1 + over(1.35) + over(3.5) + over(5.5) + over(7.6) + over(10.3) + over(12.9) +
                          over(longest)};
  }

  /// The rule, refined for a density that falls by exp(-`decay`) along the line.
  [[nodiscard]] EXABRAGG_INLINE LineRule decaying(double decay) const {
    const int parts = greater(segments, rounded_up(decay * (1 / 4.4)));
    const auto over = [&](double limit) { return decay > limit * parts ? 1 : 0; };
    return {parts, greater(order, 1 + over(0.9) + over(1.9) + over(3.2))};
  }

  /// The rule, or a flat one in its place if it has more than `most` segments.
  [[nodiscard]] EXABRAGG_INLINE LineRule at_most(double most) const {
    return segments > most ? LineRule{static_cast<int>(most), flat_order} : *this;
  }

  /// The Gaussians of a segment reach so far past its ends, as a share of its length.
  [[nodiscard]] EXABRAGG_INLINE double overhang() const { return order == flat_order ? 0.3 : 0.1; }

  [[nodiscard]] EXABRAGG_INLINE int count() const { return segments * order; }

  /// Gaussian `number` of the whole line, which runs from -1/2 to 1/2. `nodes` are line_nodes().
  [[nodiscard]] EXABRAGG_INLINE LineNode node(std::span<const LineNode> nodes, int segment,
                                              int number) const {
    const LineNode& within = nodes[order * (order - 1) / 2 + number];
    const double length = segments == 1 ? 1 : 1.0 / segments;
    return {length * within.weight, std::fma(length, segment + 0.5 + within.mean, -0.5),
            length * within.deviation};
  }

private:
  /// Only the three highest bits are kept, so that a small change of a long line seldom moves its
  /// nodes.
  static EXABRAGG_INLINE int rounded_up(double count) {
    const auto whole = static_cast<float>(std::ceil(greater(lesser(count, most_segments), 1.0)));
    constexpr std::uint32_t dropped = (1U << 21) - 1;
    return static_cast<int>(
        std::bit_cast<float>((std::bit_cast<std::uint32_t>(whole) + dropped) & ~dropped));
  }
};

} // namespace exabragg::physics
