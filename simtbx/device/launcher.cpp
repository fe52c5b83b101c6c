#include "simtbx/device/launcher.hpp"

#include <array>
#include <cstdlib>
#include <optional>
#include <string>

namespace exabragg::device {
namespace {

/// Kokkos knows only some of the names below, and reads this one first.
constexpr const char* read_by_kokkos = "OMPI_COMM_WORLD_LOCAL_RANK";

/// A launcher comes before those that may have started it, whose variables it passes on. The last
/// two are global ranks, which serve as well where a node's ranks are consecutive.
constexpr std::array names{"LOCAL_RANK",      read_by_kokkos,      "MV2_COMM_WORLD_LOCAL_RANK",
                           "MPI_LOCALRANKID", "PALS_LOCAL_RANKID", "PMIX_LOCAL_RANK",
                           "SLURM_LOCALID",   "PMI_LOCAL_RANK",    "PALS_RANKID",
                           "PMIX_RANK"};

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

std::optional<std::string> local_rank() {
  constexpr std::size_t most_digits = 9;
  for (const char* name : names) {
    std::string rank = variable(name).value_or("");
    if (!rank.empty() && rank.size() <= most_digits &&
        rank.find_first_not_of("0123456789") == std::string::npos) {
      return rank;
    }
  }
  return std::nullopt;
}

void tell_kokkos(const std::optional<std::string>& rank) {
  if (rank != variable(read_by_kokkos)) {
    rank ? setenv(read_by_kokkos, rank->c_str(), 1) : unsetenv(read_by_kokkos);
  }
}

} // namespace

void with_local_rank(const std::function<void()>& start) {
  const std::optional<std::string> before = variable(read_by_kokkos);
  tell_kokkos(local_rank());
  try {
    start();
  } catch (...) {
    tell_kokkos(before);
    throw;
  }
  tell_kokkos(before);
}

} // namespace exabragg::device
