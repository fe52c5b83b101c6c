// f' and f" of the fitted sites: from their energy grid to each channel, and gradients back.
#pragma once

#include "simtbx/fit/fixed_sums.hpp"
#include "simtbx/fit/mirror.hpp"
#include "simtbx/fit/parameters.hpp"
#include "simtbx/scene/scene.hpp"

#include <vector>

namespace exabragg::fit {

/// The groups of the structure factors whose f' and f" are parameters. They are linear between the
/// energies, and keep their own values outside them.
struct SiteGrid {
  std::vector<int> groups{};
  std::vector<double> energies_eV{}; ///< Strictly rising.
};

/// Call within device::run().
class FittedDispersion {
public:
  using Complex = physics::Complex<double>;

  /// `channels` are on the host. Throws InputError.
  FittedDispersion(const SiteGrid& grid, std::size_t group_count,
                   std::span<const scene::Channel> channels);

  [[nodiscard]] std::size_t size() const { return groups().size() * energies_; }
  [[nodiscard]] std::span<const int> groups() const { return groups_.as<const int>(); }

  /// Queues replacing the scene's values, in place.
  void replace(const scene::Scene& scene, std::span<const Complex> values);
  /// Zeros, as [site, f' or f", channel], to which a kernel adds the gradient.
  FixedSums<double> by_channel();
  /// Sums that onto the grid.
  void gather(std::span<Complex> gradient);

private:
  std::size_t energies_;
  device::Memory groups_, knots_;
  Mirror values_{"f' and f\""};
  FixedTable by_channel_, gradient_;
};

} // namespace exabragg::fit
