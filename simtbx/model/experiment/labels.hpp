// The parameters of a series' shots, under names and in shapes that are the same for every shot.
// docs/series.md lists them.
#pragma once

#include "simtbx/model/experiment/resolver.hpp"
#include "simtbx/model/experiment/variation.hpp"

namespace exabragg::experiment {

struct Label {
  std::string_view name;
  std::vector<std::size_t> shape; ///< Of one shot's value.
  bool is_whole;
  std::vector<double> values; ///< Each shot's in turn. NaN stands for what a shot lacks.
};

/// Gathers the labels of one shot or several.
class Labels {
public:
  /// The shot must be a settled one of this variation, and `resolver` that of its structure. Throws
  /// InputError if its spectrum has another number of channels than those before it.
  void add(const Shot& shot, const Variation& variation, const Resolver& resolver);

  [[nodiscard]] const std::vector<Label>& all() const { return labels_; }
  /// Throws std::out_of_range.
  [[nodiscard]] const Label& operator[](std::string_view name) const;

private:
  /// Where the beam meets the detector, and 2 sin θ at the farthest corner.
  struct View {
    Vec3 direction, shift_mm;
    int panel = -1;
    std::array<double, 2> centre_px{};
    double widest = 0;
  };

  static View view_of(const Detector& detector, Vec3 direction, Vec3 shift_mm);
  std::vector<double>& next(std::string_view name, std::initializer_list<std::size_t> shape,
                            bool is_whole = false);
  void add_lattices(const Shot& shot, const Variation& variation);
  /// Those of its parameters that the series sets.
  void add_noise(const Noise& noise, const Variation& variation);

  std::vector<Label> labels_;
  std::size_t place_ = 0;
  std::optional<View> view_; ///< The last shot's.
};

} // namespace exabragg::experiment
