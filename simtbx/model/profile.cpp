#include "simtbx/model/profile.hpp"

#include "simtbx/model/beam.hpp"
#include "simtbx/model/digest.hpp"
#include "simtbx/model/error.hpp"

#include <algorithm>

namespace exabragg {

using namespace detail;

namespace {

/// A larger picture is averaged down to so many pixels along a side.
constexpr std::int64_t most_used_pixels = 128;
/// A Gaussian beam ends at so many deviations, which leaves out 1e-4 of its photons.
constexpr double reach_in_deviations = 4;

/// Calls add(bin, share) for the bins that pixel `i` of `count` overlaps. The shares of all pixels
/// in a bin add up to 1.
template <class Add> void for_each_bin(std::int64_t i, std::int64_t count, int bins, Add add) {
  const std::int64_t bin = i * bins / count;
  const std::int64_t inside = std::min((i + 1) * bins, (bin + 1) * count) - i * bins;
  add(bin, static_cast<double>(inside) / static_cast<double>(count));
  if (inside < bins) {
    add(bin + 1, static_cast<double>(bins - inside) / static_cast<double>(count));
  }
}

} // namespace

struct BeamProfile::Picture {
  std::array<std::int64_t, 2> shape;
  std::vector<double> values;
  std::uint64_t digest;
  int rows, columns; ///< Of the sums.
  std::vector<double> sums{};
  double peak = 0;
};

BeamProfile BeamProfile::gaussian() {
  BeamProfile profile;
  profile.kind_ = Kind::gaussian;
  return profile;
}

BeamProfile BeamProfile::picture(std::int64_t rows, std::int64_t columns,
                                 std::span<const double> values) {
  if (std::min(rows, columns) < 1 || std::max(rows, columns) > most_pixels ||
      rows * columns != std::ssize(values)) {
    refuse("beam.profile has ", rows, " x ", columns, " pixels: give a picture of 1 to ",
           most_pixels, " along each side");
  }
  for (const double value : values) {
    require_within("beam.profile", value, 0, 1e100);
  }
  const double greatest = std::ranges::max(values);
  if (greatest == 0) {
    refuse("beam.profile is 0 everywhere: give a picture that shows the beam");
  }
  Picture made{{rows, columns},
               {values.begin(), values.end()},
               Digest().add(rows, values).value(),
               static_cast<int>(std::min(rows, most_used_pixels)),
               static_cast<int>(std::min(columns, most_used_pixels))};
  const std::size_t width = made.columns + 1;
  std::vector<double>& sums = made.sums;
  sums.resize((made.rows + 1) * width);
  double total = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      const double value = values[(rows - 1 - row) * columns + column] / greatest;
      total += value;
      for_each_bin(row, rows, made.rows, [&](std::int64_t y, double height) {
        for_each_bin(column, columns, made.columns, [&](std::int64_t x, double breadth) {
          sums[(y + 1) * width + x + 1] += value * height * breadth;
        });
      });
    }
  }
  const double per_mean = static_cast<double>(values.size()) / total;
  made.peak = per_mean * std::ranges::max(sums);
  for (std::size_t y = 1; y * width < sums.size(); ++y) {
    double in_row = 0;
    for (std::size_t x = 1; x < width; ++x) {
      in_row += per_mean * sums[y * width + x];
      sums[y * width + x] = sums[(y - 1) * width + x] + in_row;
    }
  }
  BeamProfile profile;
  profile.kind_ = Kind::picture;
  profile.picture_ = std::make_shared<const Picture>(std::move(made));
  return profile;
}

std::span<const double> BeamProfile::values() const {
  return picture_ ? picture_->values : std::span<const double>();
}

std::array<std::int64_t, 2> BeamProfile::shape() const {
  return picture_ ? picture_->shape : std::array<std::int64_t, 2>{};
}

std::uint64_t BeamProfile::digest() const {
  return picture_ ? picture_->digest : static_cast<std::uint64_t>(kind_);
}

physics::Profile BeamProfile::spread_over(std::array<double, 2> size_um,
                                          std::optional<std::array<double, 2>> aperture_um) const {
  double peak = picture_ ? picture_->peak : 1;
  const auto axis = [&](std::size_t i) -> physics::Profile::Axis {
    if (kind_ == Kind::gaussian) {
      const double deviation = size_um[i] / fwhm_per_sigma;
      const double half =
          std::min(reach_in_deviations * deviation, aperture_um ? (*aperture_um)[i] / 2 : HUGE_VAL);
      peak *= fwhm_per_sigma * physics::normal_peak / std::erf(half / deviation / std::sqrt(2.0));
      return {static_cast<float>(half), static_cast<float>(0.5 / (deviation * deviation)),
              static_cast<float>(2 / deviation), 0};
    }
    const int pixels = !picture_ ? 0 : (i == 0 ? picture_->columns : picture_->rows);
    return {static_cast<float>(size_um[i] / 2), 0,
            static_cast<float>(std::min(4 * pixels, 32) / size_um[i]), pixels};
  };
  const physics::Profile::Axis u = axis(0);
  const physics::Profile::Axis v = axis(1);
  return {u, v, static_cast<float>(peak), picture_ ? picture_->sums.data() : nullptr};
}

} // namespace exabragg
