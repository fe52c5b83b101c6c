// Many shots whose shoeboxes stay on the device: their images, a likelihood, and its gradients.
#pragma once

#include "policies/resident.hpp"
#include "simtbx/fit/boxes.hpp"
#include "simtbx/fit/dispersion.hpp"
#include "simtbx/fit/lattices.hpp"
#include "simtbx/render/accumulate.hpp"

namespace exabragg::fit {

struct Settings {
  /// Without it the likelihood is Poisson's.
  std::optional<double> read_noise_photons{};
  bool planes = true;
  SiteGrid sites{};
  Mode mode = Mode::culled;
};

/// Totals over the shots of a set. They are not integers, so that no set overflows them.
struct Extent {
  double shots, pixels, boxes, sources, domains;
};

/// Refuses a set that would not fit in memory, with an estimate.
void require_room(const Extent& extent, const StructureFactors& amplitudes, Mode mode);

/// It may be called from several threads, which take turns. Wrong input throws InputError.
class Fit {
public:
  Fit(const Detector& detector, const std::shared_ptr<const StructureFactors>& amplitudes,
      std::span<const Observation> observations, const Settings& settings);

  /// The model of every shot's pixels in turn, with planes only if they are given.
  Result images(const Parameters& parameters);
  /// Sets the gradients that are wanted. With a `reference` from images(), the loss is half the
  /// squared distance from it in standard deviations, whose curvature is Fisher's information.
  double loss(const Parameters& parameters, const Gradients& gradients = {},
              const Result* reference = nullptr);
  /// The gradients of a loss of the caller's own, from its derivative by each value of images().
  void pull_back(const Parameters& parameters, std::span<const float> by_pixel,
                 const Gradients& gradients);
  /// Each box's part in the loss.
  std::vector<BoxScore> scores(const Parameters& parameters);
  /// Leaves out of the loss the boxes that are not 0.
  void mask_boxes(std::span<const std::uint8_t> masked);

  /// The memory of one result of images(), with the policy's indices and sort order.
  [[nodiscard]] std::size_t policy_bytes() const {
    return pixel_count() * size_of(value_type()) + policy_.index_bytes();
  }

private:
  Fit(const Detector& detector, const std::shared_ptr<const StructureFactors>& amplitudes,
      std::span<const Observation> observations, const Settings& settings,
      const std::vector<Shot>& shots);

  [[nodiscard]] ValueType value_type() const { return value_type_of(settings_.mode); }
  [[nodiscard]] std::size_t pixel_count() const {
    return static_cast<std::size_t>(policy_.slot_count());
  }
  template <class AnyLists> void validate_sizes(const AnyLists& lists) const;
  /// Queues setting `values` to the Bragg photons.
  void render(const Parameters& parameters, const device::Memory& values);
  BoxModel box_model(const Parameters& parameters);
  /// Sets the derivatives by pixel and, if they are `kept`, the scores.
  double compare(const Parameters& parameters, Measure measure, const Result* reference, bool kept);
  double differentiate(const Parameters& parameters, Measure measure, const Result* reference,
                       const Gradients& gradients);
  void run_adjoint(const Gradients& gradients);

  Settings settings_;
  Likelihood likelihood_;
  std::size_t rows_;
  Resident policy_;
  Observed observed_;
  render::Stage stage_;
  device::StagingBuffer staging_;
  render::Work work_;
  FittedLattices lattices_;
  FittedDispersion dispersion_;

  ResultPool results_;
  device::Memory queues_, by_pixel_, spreading_, masked_;
  Mirror factors_{"amplitudes"}, spot_scales_{"spot scales"}, planes_{"planes"}, taken_{"queue"},
      losses_{"loss"}, scores_{"scores"};
  FixedTable by_lattice_, by_blur_, by_row_;
};

} // namespace exabragg::fit
