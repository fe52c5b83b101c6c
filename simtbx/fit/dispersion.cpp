#include "simtbx/fit/dispersion.hpp"

#include "simtbx/fit/fixed_add.hpp"
#include "simtbx/model/error.hpp"

namespace exabragg::fit {
namespace {

using Complex = FittedDispersion::Complex;

/// Where a channel lies on the grid.
struct Knot {
  int below; ///< -1 outside the grid.
  double share_above;
};

Knot knot_of(const Dispersion& table, double energy) {
  if (!table.covers(energy)) {
    return {-1, 0};
  }
  const std::vector<double>& energies = table.energies_eV;
  const auto above = std::upper_bound(energies.begin() + 1, energies.end() - 1, energy);
  return {static_cast<int>(above - energies.begin()) - 1,
          (energy - above[-1]) / (above[0] - above[-1])};
}

struct Interpolate {
  std::span<const Knot> knots;
  std::span<const int> groups;
  std::span<const Complex> values;
  std::size_t energies;
  Complex* dispersion;
  int group_count;

  EXABRAGG_INLINE void operator()(std::int64_t channel) const {
    const Knot knot = knots[channel];
    const double above = knot.share_above;
    for (std::size_t site = 0; site < groups.size() && knot.below >= 0; ++site) {
      const Complex* ends = &values[site * energies + knot.below];
      dispersion[channel * group_count + groups[site]] = {
          (1 - above) * ends[0].real + above * ends[1].real,
          (1 - above) * ends[0].imaginary + above * ends[1].imaginary};
    }
  }
};

struct Gather {
  std::span<const Knot> knots;
  std::span<const double> by_channel;
  std::size_t energies;
  FixedSums<Complex> gradient;

  EXABRAGG_INLINE void operator()(std::int64_t i) const {
    const Knot knot = knots[i % knots.size()];
    const std::size_t row = i / knots.size();
    for (int end = 0; end < 2 && knot.below >= 0; ++end) {
      const double share = end == 0 ? 1 - knot.share_above : knot.share_above;
      Complex& sum = gradient[row / 2 * energies + knot.below + end];
      add(gradient, row % 2 == 0 ? sum.real : sum.imaginary, share * by_channel[i]);
    }
  }
};

} // namespace

FittedDispersion::FittedDispersion(const SiteGrid& grid, std::size_t group_count,
                                   std::span<const scene::Channel> channels)
    : energies_(grid.energies_eV.size()) {
  if (grid.groups.empty()) {
    return;
  }
  for (const int group : grid.groups) {
    detail::require_within("sites: group", group, 0, static_cast<double>(group_count) - 1);
  }
  const Dispersion table{"the fitted sites", grid.energies_eV,
                         std::vector<std::complex<double>>(energies_)};
  validate(table);
  std::vector<Knot> knots;
  knots.reserve(channels.size());
  for (const scene::Channel& channel : channels) {
    knots.push_back(knot_of(table, eV_times_A * channel.k));
  }
  groups_ = device::Memory::upload<int>("sites", grid.groups);
  knots_ = device::Memory::upload<Knot>("knots", knots);
}

void FittedDispersion::replace(const scene::Scene& scene, std::span<const Complex> values) {
  const auto knots = knots_.as<const Knot>();
  device::launch_range("exabragg::interpolate", std::ssize(knots),
                       Interpolate{knots, groups(), values_.send(values), energies_,
                                   const_cast<Complex*>(scene.dispersion.data()),
                                   scene.amplitudes.group_count});
}

FixedSums<double> FittedDispersion::by_channel() {
  return by_channel_.zeros<double>(2 * groups().size() * knots_.as<const Knot>().size());
}

void FittedDispersion::gather(std::span<Complex> gradient) {
  const auto sums = by_channel_.finish();
  device::launch_range(
      "exabragg::gather", std::ssize(sums),
      Gather{knots_.as<const Knot>(), sums, energies_, gradient_.zeros<Complex>(size())});
  std::ranges::copy(gradient_.fetch<Complex>(), gradient.begin());
}

} // namespace exabragg::fit
