// Small kernels that show what a worker's operations do. They see Kokkos, and the tests do not.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace exabragg::test {

/// What one worker finds, where lane i holds the value (37 i + 11) mod 101.
struct Findings {
  int lanes, least, greatest;
  float sum;
  std::array<float, 4> row_sums; ///< Row r holds r + 1 times each lane's value.
  /// The multiples of 7 that search() finds below 300, and search_rows() from 30 to 290.
  std::array<int, 50> searched, searched_in_rows;
  std::array<int, 3> uniforms; ///< Values of one type, given as 1, 2 and 3 while the first lives.
};

Findings probe_worker();

/// The labels that Kokkos's profiling tools get for the kernels which `work` launches.
std::vector<std::string> kernels_of(const std::function<void()>& work);

} // namespace exabragg::test
