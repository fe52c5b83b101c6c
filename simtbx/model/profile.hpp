// The shape of a beam across its path.
#pragma once

#include "simtbx/physics/profile.hpp"

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace exabragg {

class BeamProfile {
public:
  enum class Kind : std::uint8_t { uniform, gaussian, picture };
  static constexpr int most_pixels = 8192; ///< Along a side of a picture.

  static BeamProfile uniform() { return {}; }
  static BeamProfile gaussian();
  /// Relative fluences by rows from the top left, as seen along the beam. Throws InputError.
  static BeamProfile picture(std::int64_t rows, std::int64_t columns,
                             std::span<const double> values);

  [[nodiscard]] Kind kind() const { return kind_; }
  /// A picture as it was given, and its rows and columns.
  [[nodiscard]] std::span<const double> values() const;
  [[nodiscard]] std::array<std::int64_t, 2> shape() const;
  [[nodiscard]] std::uint64_t digest() const;

  /// `size_um` has a Gaussian's full widths at half maximum, and otherwise the beam's whole width
  /// and height. The result refers to this object's picture.
  [[nodiscard]] physics::Profile
  spread_over(std::array<double, 2> size_um,
              std::optional<std::array<double, 2>> aperture_um) const;

private:
  struct Picture;

  Kind kind_ = Kind::uniform;
  std::shared_ptr<const Picture> picture_;
};

} // namespace exabragg
