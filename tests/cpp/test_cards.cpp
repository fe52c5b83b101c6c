// Whether kernels start on NVIDIA's cards, reckoned without one, and which card a rank takes.
#include "simtbx/device/launcher.hpp"
#include "simtbx/device/vendors/nvidia_cards.hpp"
#include "tests/cpp/catch.hpp"
#include "tests/cpp/environment.hpp"
#include "tests/cpp/kernel_demands.hpp"

#include <array>
#include <utility>

using namespace exabragg::device;
using namespace exabragg::test;

namespace {

/// What one multiprocessor holds, by NVIDIA's technical specifications per compute capability.
struct Card {
  int architecture, threads, blocks, shared_kB;
};

constexpr std::array<Card, 7> cards{{{70, 2048, 32, 96},
                                     {75, 1024, 16, 64},
                                     {80, 2048, 32, 164},
                                     {86, 1536, 16, 100},
                                     {89, 1536, 24, 100},
                                     {90, 2048, 32, 228},
                                     {120, 1536, 24, 100}}};

/// The most that the compiler gives a thread. Each quarter of a multiprocessor has 16,384 for its
/// own warps, and gives them to a thread in eights.
int registers_under(Bounds bounds) {
  const auto warps = static_cast<int>((bounds.most_threads + 31) / 32 * bounds.least_teams);
  return std::min(16384 / ((warps + 3) / 4) / 32 / 8 * 8, 255);
}

/// Kokkos 5.0.2's rule, in cuda_deduce_block_size: a team starts if the card holds as many blocks
/// as the bounds name, of some size from the team's to the bounds'.
bool starts(Card card, Bounds bounds, Demand team) {
  const int warps_by_registers = 16384 / ((registers_under(bounds) + 7) / 8 * 8 * 32) * 4;
  for (auto threads = static_cast<int>(bounds.most_threads); threads >= team.threads;
       threads -= 32) {
    const int bytes = team.scratch_bytes + 16 + 8 * threads;
    const int blocks = std::min({card.blocks, card.threads / threads,
                                 warps_by_registers * 32 / threads, card.shared_kB * 1024 / bytes});
    if (bytes <= 48 * 1024 && std::cmp_greater_equal(blocks, bounds.least_teams)) {
      return bounds.most_threads <= 1024;
    }
  }
  return false;
}

Bounds bounds_on(Card card, Demand team) {
  return nvidia::bounds_for(nvidia::multiprocessor_of(card.architecture), team);
}

/// Whether a build for any of the cards starts the team on that card and on every later one.
bool starts_everywhere(Demand team) {
  return std::ranges::all_of(cards, [&](Card target) {
    return std::ranges::all_of(cards, [&](Card card) {
      return card.architecture < target.architecture || starts(card, bounds_on(target, team), team);
    });
  });
}

/// The tests themselves may have been started by a launcher.
const Environment::Values no_launcher{{"LOCAL_RANK", nullptr},
                                      {"OMPI_COMM_WORLD_LOCAL_RANK", nullptr},
                                      {"MV2_COMM_WORLD_LOCAL_RANK", nullptr},
                                      {"MPI_LOCALRANKID", nullptr},
                                      {"PALS_LOCAL_RANKID", nullptr},
                                      {"PMIX_LOCAL_RANK", nullptr},
                                      {"SLURM_LOCALID", nullptr},
                                      {"PMI_LOCAL_RANK", nullptr},
                                      {"PALS_RANKID", nullptr}};

/// The rank that Kokkos 5.0.2 finds, in mpi_local_rank_on_node.
std::string rank_for_kokkos() {
  std::string found;
  with_local_rank([&] {
    for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK",
                             "MPI_LOCALRANKID", "SLURM_LOCALID", "PMI_LOCAL_RANK"}) {
      if (const char* value = std::getenv(name); value != nullptr && found.empty()) {
        found = value;
      }
    }
  });
  return found;
}

} // namespace

TEST_CASE("bounds that name 16 teams of 11,008 bytes start on sm_90 alone") {
  for (const Card card : cards) {
    CHECK(starts(card, {32, 16}, {32, 128, 11008}) == (card.architecture == 90));
  }
}

TEST_CASE("each kernel starts on every card, and its teams fit their target") {
  for (const auto& kernel : kernel_demands()) {
    const Demand team = kernel.second;
    CAPTURE(kernel.first, team.scratch_bytes);
    CHECK(starts_everywhere(team));
    for (const Card card : cards) {
      CAPTURE(card.architecture);
      const Bounds bounds = bounds_on(card, team);
      const auto teams = static_cast<int>(bounds.most_threads * bounds.least_teams / 32);
      CHECK(teams <= card.blocks);
      CHECK(teams * team.scratch_bytes <= card.shared_kB * 1024);
      CHECK(registers_under(bounds) >= team.registers);
    }
  }
}

TEST_CASE("sm_90 holds as many of each rendering kernel's teams as its registers allow") {
  for (const auto& kernel : kernel_demands()) {
    CAPTURE(kernel.first, kernel.second.scratch_bytes);
    CHECK(registers_under(bounds_on(cards[5], kernel.second)) == kernel.second.registers);
  }
}

TEST_CASE("any kernel that launch_workers lets compile starts on every card") {
  constexpr int exchange_bytes = 1024; // At most so much comes on top in a Kokkos team.
  for (const int threads : {16, 32, 64}) {
    for (const int registers : {24, 64, 72, 100, 128, 168, 200, most_registers}) {
      CAPTURE(threads, registers);
      int failed = 0;
      for (int bytes = most_scratch_bytes + exchange_bytes; bytes > 0; bytes -= 400) {
        failed = starts_everywhere({threads, registers, bytes}) ? failed : bytes;
      }
      CHECK(failed == 0);
    }
  }
}

TEST_CASE("Kokkos is told the local rank that the innermost launcher gave") {
  const Environment plain(no_launcher);
  const auto rank_under = [](const Environment::Values& values) {
    const Environment environment(values);
    return rank_for_kokkos();
  };
  CHECK(rank_under({{"LOCAL_RANK", "3"}}) == "3");
  CHECK(rank_under({{"LOCAL_RANK", "3"}, {"SLURM_LOCALID", "0"}}) == "3");
  CHECK(rank_under({{"LOCAL_RANK", "3"}, {"OMPI_COMM_WORLD_LOCAL_RANK", "0"}}) == "3");
  CHECK(rank_under({{"LOCAL_RANK", "-1"}, {"SLURM_LOCALID", "2"}}) == "2");
  CHECK(rank_under({{"LOCAL_RANK", ""}, {"MPI_LOCALRANKID", "2"}}) == "2");
  CHECK(rank_under({{"PALS_RANKID", "15"}, {"PALS_LOCAL_RANKID", "3"}, {"SLURM_LOCALID", "0"}}) ==
        "3");
  CHECK(rank_under({{"PMIX_RANK", "15"}}) == "15");
}

TEST_CASE("telling Kokkos the local rank leaves the environment as it was") {
  const char* const name = "OMPI_COMM_WORLD_LOCAL_RANK";
  const Environment plain(no_launcher);
  const Environment torchrun(Environment::Values{{"LOCAL_RANK", "3"}});
  rank_for_kokkos();
  CHECK(std::getenv(name) == nullptr);
  const Environment mpi(Environment::Values{{name, "1"}});
  CHECK_THROWS(with_local_rank([] { throw std::runtime_error("no card"); }));
  CHECK_THAT(std::getenv(name), Catch::Matchers::Equals("1"));
}
