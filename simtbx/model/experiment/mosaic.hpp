// The rotations of mosaic domains, drawn from a normal spread or in simtbx's three ways.
#pragma once

#include "simtbx/model/crystal.hpp"
#include "simtbx/model/experiment/parameters.hpp"

namespace exabragg::experiment {

/// With `normal`, the spread is the deviation about each axis. The others are simtbx's.
enum class MosaicMethod : std::uint8_t { spiral, gaussian, nanobragg, normal };

template <>
inline constexpr auto names_of<MosaicMethod> =
    std::to_array<std::string_view>({"spiral", "gaussian", "nanobragg", "normal"});

/// A rotation, whose angle is in units of the spread.
struct Turn {
  Vec3 axis;
  double angle;
};

/// Axes on a spiral. `order` deals the angle's count / 2 quantiles out to them.
std::vector<Turn> spiral_turns(std::span<const std::int64_t> order, std::int64_t count);

struct MosaicSpread {
  Triple spread_deg;
  Mat3 axes; ///< One row a spread.
  MosaicMethod method;

  /// Refuses spreads that differ, unless the method can draw them.
  void require_drawable() const;
  [[nodiscard]] bool is_integrable() const;
  /// What the method draws from, which the continuous method integrates over. Throws InputError.
  [[nodiscard]] Mosaic distribution() const;
  /// So many rotations, or only the identity if there is no spread.
  [[nodiscard]] std::vector<Mat3> draw(std::int64_t count, std::int64_t seed) const;
};

} // namespace exabragg::experiment
