// Renders noisy stills under both memory policies, and writes their int32 counts to two files.
#include <simtbx/model/experiment.hpp>
#include <simtbx/simulator.hpp>

#include <fstream>
#include <iostream>
#include <numeric>

using namespace exabragg;
namespace ex = exabragg::experiment;

namespace {
void save(const std::string& name, auto simulator, const ex::Series& series) {
  std::ofstream file(name + ".int32", std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  for (std::int64_t number = 0; number < series.size(); ++number) {
    const Result image = simulator.render(series.shot(number));
    file.write(image.on_host<char>().data(), std::ssize(image.on_host<char>()));
  }
  file.close();
  std::cout << name << ": " << simulator.policy_bytes() << " bytes\n";
}
} // namespace

int main() try {
  std::vector<Miller> indices(std::size_t{41} * 41 * 41); // Made-up amplitudes, to index 20.
  for (int i = 0; i < std::ssize(indices); ++i) {
    indices[i] = {i / 41 / 41 - 20, i / 41 % 41 - 20, i % 41 - 20};
  }
  std::erase(indices, Miller{});
  const auto amplitudes =
      std::make_shared<StructureFactors>(indices, std::vector(indices.size(), 100.0));

  const ex::Detector detector(ex::named_detector({.name = "Pilatus 300K", .distance_mm = 150}));
  const ex::Beam beam({.energy_eV = 9500, .photons = 1e12, .spot_size_um = 2});
  const ex::Crystal crystal({.unit_cell = ex::UnitCell{40, 50, 60, 90, 100, 90},
                             .domain_size_A = 2000,
                             .illuminated_volume_um3 = 8,
                             .mosaic_spread_deg = 0.1});
  const Background water = ex::slab({.material = ex::Material::water, .thickness_mm = 0.005}, beam);
  const ex::Series series(detector, {amplitudes},
                          {.beam = beam,
                           .lattices = {crystal},
                           .backgrounds = {water},
                           .noise = ex::Noise({.seed = 7})},
                          {.count = 3,
                           .seed = 1,
                           .orientation = ex::at_random,
                           .variables = {{"intensity", ex::Variable::gamma(1, 0.3)}}});

  std::vector<std::int64_t> pixels(20'000);
  std::iota(pixels.begin(), pixels.end(), 120'000);
  const Detector& panels = detector.resolved();
  save("FullDetector", Simulator<FullDetector>(panels, amplitudes, Mode::culled), series);
  save("Whitelist", Simulator<Whitelist>(panels, amplitudes, Mode::culled, pixels), series);
} catch (const std::exception& error) {
  std::cerr << "series: " << error.what() << '\n';
  return 1;
}
