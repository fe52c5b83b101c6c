// Renders a still of a made-up crystal, with photon noise, and writes it as NXmx.
#include <simtbx/io/description.hpp>
#include <simtbx/io/frames.hpp>
#include <simtbx/simulator.hpp>

#include <iostream>
#include <numeric>

namespace {

using namespace exabragg;

std::shared_ptr<const StructureFactors> equal_amplitudes(int reach, double electrons) {
  std::vector<Miller> indices;
  for (int h = -reach; h <= reach; ++h) {
    for (int k = -reach; k <= reach; ++k) {
      for (int l = -reach; l <= reach; ++l) {
        if (h != 0 || k != 0 || l != 0) {
          indices.push_back({h, k, l});
        }
      }
    }
  }
  return std::make_shared<StructureFactors>(indices, std::vector(indices.size(), electrons));
}

void write_still(const std::filesystem::path& path) {
  const Detector detector({Panel{.origin_mm = {-51.2, 51.2, -100},
                                 .fast_axis = {1, 0, 0},
                                 .slow_axis = {0, -1, 0},
                                 .pixel_size_mm = {0.2, 0.2},
                                 .size = {512, 512}}});
  const Mat3 cell = diagonal(Vec3{40, 50, 60}) * rotation(unit(Vec3{1, 2, 3}), 0.7);
  const Crystal crystal{
      .a_A = cell.x, .b_A = cell.y, .c_A = cell.z, .cells = Vec3{10, 8, 7}, .scale = 1e6};
  const Shot shot{.beam = {.wavelengths_A = {1.3}, .fluence_per_m2 = 1e24},
                  .lattices = {crystal},
                  .noise = Noise{.seed = 1}};

  Simulator<FullDetector> simulator(detector, equal_amplitudes(30, 100), Mode::culled);
  const Result result = simulator.render(shot);
  const auto counts = result.on_host<const std::int32_t>();

  io::FrameWriter writer(path, io::frame_shape(detector), io::PixelType::int32,
                         io::Compression::none);
  writer.append(std::as_bytes(counts), shot.beam);
  writer.close();
  io::describe_images(path, detector, {.time = "2000-01-01T00:00:00Z"});
  std::cout << std::accumulate(counts.begin(), counts.end(), std::int64_t{0}) << " photons\n";
}

} // namespace

// NOLINTNEXTLINE(misc-const-correctness): the standard fixes this signature.
int main(int count, char** arguments) try {
  if (count != 2) {
    std::cerr << "usage: still OUT.h5\n";
    return 2;
  }
  write_still(arguments[1]);
} catch (const std::exception& error) {
  std::cerr << "still: " << error.what() << '\n';
  return 1;
}
