// What only C++ callers can reach. tests/python has the rest, through the faces.
#include "simtbx/model/experiment.hpp"
#include "simtbx/model/philox.hpp"
#include "tests/cpp/catch.hpp"

namespace exabragg::experiment {
namespace {

std::vector<std::string> warnings;

Structure two_reflections() {
  const std::vector<Miller> indices{{1, 0, 0}, {9, 9, 9}};
  return {std::make_shared<StructureFactors>(indices, std::vector{5.0, 5.0})};
}

Shot still(const BeamParameters& beam) {
  return {.beam = Beam(beam),
          .lattices = {Crystal({.unit_cell = UnitCell{40, 50, 60, 90, 90, 90},
                                .orientation = at_random,
                                .domain_size_A = 1000,
                                .illuminated_volume_um3 = 8})}};
}

Detector pilatus() { return Detector(named_detector({.name = "Pilatus 1M", .distance_mm = 200})); }

} // namespace

TEST_CASE("Philox gives the known answer of its authors' Random123") {
  std::array<std::uint32_t, 4> words{0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344};
  for (std::uint32_t round = 0; round < detail::philox_rounds; ++round) {
    detail::philox_round(words[0], words[1], words[2], words[3], 0x299F31D0A4093822, round);
  }
  CHECK(words == std::array<std::uint32_t, 4>{0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1});
}

TEST_CASE("normal quantiles invert the error function") {
  for (const double share : {1e-7, 1e-3, 0.2, 0.499, 0.5, 0.7, 0.9999}) {
    CHECK(std::abs(std::erfc(-normal_quantile(share) / std::sqrt(2.0)) / 2 / share - 1) < 1e-12);
  }
}

TEST_CASE("a described shot has its lit volume, and bands for a wide beam") {
  const Resolver resolver(pilatus(), two_reflections());
  const exabragg::Shot shot = resolver.resolve(
      still({.wavelengths_A = std::vector{1.5, 0.75}, .photons = 1e12, .spot_size_um = 2}));
  CHECK(shot.bands.size() == 2);
  CHECK(std::abs(shot.lattices[0].illuminated_fwhm_um.z - 2 * 2.35482 / std::sqrt(12)) < 1e-5);
  CHECK(std::abs(shot.lattices[0].scale - 8000) < 1e-6);
  CHECK(std::abs(shot.beam.fluence_per_m2 / 2.5e23 - 1) < 1e-12);
}

TEST_CASE("a slip is warned of once") {
  const WarningHandler before =
      set_warning_handler([](const std::string& message) { warnings.push_back(message); });
  const Resolver resolver(pilatus(), two_reflections());
  const Shot soft = still({.energy_eV = 12.66, .fluence_per_m2 = 1});
  resolver.check(soft);
  resolver.check(soft);
  set_warning_handler(before);
  REQUIRE(warnings.size() == 1);
  CHECK(warnings[0].find("12.66 keV is energy_eV = 12660") != std::string::npos);
}

TEST_CASE("a series draws new pulses, and refuses wrong keys") {
  const Shot typical = still({.energy_eV = 9000, .fluence_per_m2 = 1e20});
  const auto series_of = [&](Shots shots) {
    shots.count = 2;
    return Series(pilatus(), two_reflections(), typical, std::move(shots));
  };
  const Series series =
      series_of({.spectrum = new_pulses({.energy_eV = 9000, .bandwidth_eV = 20})});
  CHECK(series.shot(0).beam.weights == series.shot(0).beam.weights);
  CHECK(series.shot(0).beam.weights != series.shot(1).beam.weights);
  CHECK(series.labels(1)["weights"].shape == std::vector<std::size_t>{31});
  CHECK_THROWS_AS(series.shot(2), std::out_of_range);
  for (const auto& wrong : {std::pair{"intensty", Variable::fixed(1)},
                            {"intensity", Variable::fixed({1, 2})},
                            {"intensity", Variable::poisson(1)},
                            {"lattices", Variable::normal(1, 1)},
                            {"cell_scale", Variable::ramp({1, {1, 1, 1}})},
                            {"unit_cell", Variable::normal(50, 1)}}) {
    CHECK_THROWS_AS(series_of({.variables = {wrong}}), InputError);
  }
}

} // namespace exabragg::experiment
