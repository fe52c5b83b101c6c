// Sums an image in a Kokkos kernel of its own. Exits with 0 if the host finds the same sum.
#include <simtbx/model/experiment.hpp>
#include <simtbx/simulator.hpp>
#include <simtbx/views.hpp>

#include <iostream>
#include <numeric>

using namespace exabragg;
namespace ex = exabragg::experiment;

namespace {

struct Sum {
  ResultView<const std::int32_t> counts;

  KOKKOS_FUNCTION void operator()(std::size_t pixel, std::int64_t& sum) const {
    sum += counts(0, pixel);
  }
};

} // namespace

// NOLINTNEXTLINE(misc-const-correctness): the standard fixes this signature.
int main(int count, char** arguments) try {
  const Kokkos::ScopeGuard kokkos(count, arguments);
  const ex::Detector detector(
      ex::named_detector({.name = "square", .distance_mm = 80, .size = 100, .pixel_size_mm = 1}));
  const ex::Beam beam({.energy_eV = 9500, .photons = 1e12, .spot_size_um = 2});
  const ex::Resolver resolver(detector, {});
  Simulator<FullDetector> simulator(detector.resolved(), nullptr, Mode::culled);
  const Result image = simulator.render(resolver.resolve({
      .beam = beam,
      .backgrounds = {ex::slab({.material = ex::Material::air, .thickness_mm = 10}, beam)},
      .noise = ex::Noise({.seed = 1}),
  }));

  const auto counts = device_view<const std::int32_t>(image);
  std::int64_t photons = 0;
  Kokkos::parallel_reduce("sum", counts.extent(1), Sum{counts}, photons);

  const auto on_host = host_view<const std::int32_t>(image);
  const std::int64_t expected =
      std::accumulate(on_host.data(), on_host.data() + on_host.size(), std::int64_t{0});
  std::cout << photons << " photons\n";
  return photons > 0 && photons == expected ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "views: " << error.what() << '\n';
  return 1;
}
