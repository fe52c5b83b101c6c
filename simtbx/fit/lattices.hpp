// The lattice of each shot, planned anew from its parameters while the sources stay on the device.
#pragma once

#include "simtbx/fit/adjoint.hpp"
#include "simtbx/fit/mirror.hpp"
#include "simtbx/fit/parameters.hpp"

namespace exabragg::fit {

class FittedLattices {
public:
  /// Each shot is valid and has one lattice, and `plan` is theirs.
  FittedLattices(const Detector& detector, std::span<const Shot> shots, const scene::Plan& plan);

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  /// On the device: whether each lattice's domains are given in cells.
  [[nodiscard]] std::span<const std::uint8_t> counted() const {
    return counted_.as<const std::uint8_t>();
  }

  /// Queues the upload of new lattices for the shots from `first` on, and points the scene at them.
  /// Calls start at shot 0 and take the shots in turn, within device::run(). Throws InputError.
  void replace(scene::Scene& scene, std::size_t first,
               std::span<const LatticeVariables> parameters);

  /// Refuses crystals that have no gradient.
  void require_gradients() const;
  /// At the parameters of the last replace().
  [[nodiscard]] LatticeVariables gradient(std::size_t shot, const LatticeSums& sums,
                                          std::span<const LatticeVariables> by_blur) const;

private:
  struct Entry {
    Crystal start, now;
    Scan scan;
    Method method;
    double q_max;
    int specimen = -1; ///< A fit holds the sample as it was planned.
    float sample_reach_mm = 0;
  };

  std::vector<Entry> entries_;
  scene::Plan plan_;
  device::Memory counted_;
  Mirror lattices_{"lattices"}, orientations_{"orientations"}, coarse_{"orientations"},
      clusters_{"clusters"}, blurs_{"blurs"}, halo_operators_{"halo operators"};
};

} // namespace exabragg::fit
