// The boxes of many stills' spots, kept on the device while the stills are refined.
#pragma once

#include "simtbx/fit/mirror.hpp"
#include "simtbx/refine/kernels.hpp"
#include "simtbx/render/stage.hpp"

namespace exabragg::refine {

/// What is asked of a set of spots.
struct Request {
  std::span<const std::int32_t> lattices;
  std::span<const Variables> variables; ///< There is one for each of `lattices`.
  std::span<const Trial> trials;
  std::span<const Block> blocks;
  /// If above 0, the models that overlapping boxes see of these trials move so far towards the new
  /// ones, once all are evaluated. They start at 0.
  float blend = 0;
  bool with_derivatives = false;
  WingWeights wings{};
  bool by_wings = false; ///< Without it, the derivatives by their weights are left at 0.
};

/// It may be called from several threads, which take turns. Wrong input throws InputError.
class SpotSet {
public:
  /// A still is a shot of the continuous method with one lattice and one direction of the beam. The
  /// variables leave its spectrum's shape, and the axes of its domains and mosaic. `photons` has
  /// each spot's pixels in turn, row by row. Without read noise the likelihood is Poisson's.
  SpotSet(const Detector& detector, std::vector<Shot> stills, std::span<const Spot> spots,
          std::span<const float> photons, std::optional<double> read_noise_photons);

  /// Takes the places of the panels from `moved`.
  void move_panels(const Detector& moved);
  /// Sets `sums` for each block, and `measured` and `rockings`, unless empty, for each trial.
  void evaluate(const Request& request, std::span<Sums> sums, std::span<MeasuredSpot> measured,
                std::span<Rocking> rockings = {});
  /// The spots whose boxes overlap another, in rising order.
  [[nodiscard]] const std::vector<std::int32_t>& overlapped() const { return overlapped_; }
  /// The fitted photons of a spot and of those that overlap it, in each pixel of `count` boxes.
  std::vector<float> modelled(int spot, int count = 1);

private:
  void validate(const Request& request) const;
  void find_neighbours();
  [[nodiscard]] Boxes boxes() const;

  std::vector<Shot> stills_, now_;
  std::vector<Spot> spots_;
  std::vector<std::int64_t> first_pixels_{0};
  std::vector<std::int32_t> overlapped_;
  fit::Likelihood likelihood_;
  render::Stage stage_;
  device::StagingBuffer staging_;
  device::Memory panels_, spots_memory_, first_pixels_memory_, photons_, first_neighbours_,
      neighbours_, models_, others_, spectra_;
  fit::Mirror variables_{"variables"}, trials_{"trials"}, blocks_{"blocks"}, sums_{"sums"},
      measured_{"measured"}, rockings_{"rockings"}, taken_{"queue"};
};

} // namespace exabragg::refine
