// Renders through the policy of rectangle.hpp. Exits with 0 if that gives the full image's values.
#include "rectangle.hpp"

#include <algorithm>
#include <iostream>
#include <vector>

int main() try {
  using namespace exabragg;
  constexpr int side = 100;
  const Detector detector({Panel{{-10, 10, -50}, {1, 0, 0}, {0, -1, 0}, {0.2, 0.2}, {side, side}}});
  const Shot shot{.beam = {.wavelengths_A = {1.3}, .fluence_per_m2 = 1e24},
                  .backgrounds = {Background{{0, 0.5}, {3, 1}, 1e12}}};
  const PixelBox box{.panel = 0, .fast_begin = 20, .fast_end = 50, .slow_begin = 5, .slow_end = 9};

  const Result part = Simulator<Rectangle>(detector, nullptr, Mode::culled, box).render(shot);
  const Result whole = Simulator<FullDetector>(detector, nullptr, Mode::culled).render(shot);

  std::vector<float> expected;
  for (int slow = box.slow_begin; slow < box.slow_end; ++slow) {
    const auto row = whole.on_host<const float>().subspan(std::size_t{side} * slow, side);
    expected.insert(expected.end(), row.begin() + box.fast_begin, row.begin() + box.fast_end);
  }
  const bool same = std::ranges::equal(part.on_host<const float>(), expected);
  std::cout << part.size() << " pixels " << (same ? "match" : "differ from") << " the full image\n";
  return same ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "own_policy: " << error.what() << '\n';
  return 1;
}
