// Limits on memory, in made-up trees that are laid out as Linux lays out its own.
#include "simtbx/model/control_groups.hpp"
#include "tests/cpp/catch.hpp"
#include "tests/cpp/environment.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

using namespace exabragg;
using exabragg::test::Environment;

namespace {

using Files = std::map<std::string, std::string>;
using Found = std::vector<std::pair<double, double>>;

/// Each limit, with what is used of it.
Found limits_in(const Files& files, const Environment::Values& slurm = {}) {
  const Environment plain(
      Environment::Values{{"SLURM_MEM_PER_NODE", nullptr}, {"SLURM_MEM_PER_CPU", nullptr}});
  const Environment job(slurm);
  const std::filesystem::path root =
      std::filesystem::temp_directory_path() / ("exabragg-groups-" + std::to_string(getpid()));
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  Found found;
  for (const limits::GroupLimit& limit : limits::group_limits(root)) {
    found.emplace_back(limit.bytes, limit.used_bytes());
  }
  std::filesystem::remove_all(root);
  return found;
}

constexpr const char* unified = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                                "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";
constexpr const char* unlimited = "9223372036854771712\n";

} // namespace

TEST_CASE("the limits of version 2 are found in every group above the process") {
  CHECK(limits_in({{"proc/self/mountinfo", unified},
                   {"proc/self/cgroup", "0::/slurm/job_7/step_0/task_0\n"},
                   {"sys/fs/cgroup/slurm/job_7/step_0/task_0/memory.max", "max\n"},
                   {"sys/fs/cgroup/slurm/job_7/step_0/memory.max", "9000\n"},
                   {"sys/fs/cgroup/slurm/job_7/memory.max", "8000\n"},
                   {"sys/fs/cgroup/slurm/job_7/memory.stat",
                    "anon 300\nfile 5000\nshmem 20\nanon_thp 100\n"},
                   {"sys/fs/cgroup/slurm/job_8/memory.max", "10\n"}}) ==
        Found{{9000, 0}, {8000, 320}});
}

TEST_CASE("a container's own limit is found") {
  CHECK(limits_in({{"proc/self/mountinfo", unified},
                   {"proc/self/cgroup", "0::/\n"},
                   {"sys/fs/cgroup/memory.max", "7000\n"}}) == Found{{7000, 0}});
}

TEST_CASE("the limits of version 1 are found where its memory controller is mounted") {
  CHECK(limits_in(
            {{"proc/self/mountinfo", "31 22 0:27 / /groups/cpu rw - cgroup cgroup rw,cpu\n"
                                     "32 22 0:28 / /groups/my\\040memory rw - cgroup x rw,memory\n"
                                     "33 22 0:29 / /groups/unified rw - cgroup2 cgroup2 rw\n"},
             {"proc/self/cgroup", "5:cpu:/other\n4:memory:/slurm/job:7/step_0\n0::/\n"},
             {"groups/cpu/other/memory.limit_in_bytes", "10\n"},
             {"groups/my memory/memory.limit_in_bytes", unlimited},
             {"groups/my memory/slurm/job:7/step_0/memory.limit_in_bytes", unlimited},
             {"groups/my memory/slurm/job:7/memory.limit_in_bytes", "6000\n"},
             {"groups/my memory/slurm/job:7/memory.stat",
              "rss 1\nshmem 2\ntotal_cache 5000\ntotal_rss 400\ntotal_shmem 30\n"}}) ==
        Found{{6000, 430}});
}

TEST_CASE("version 1 tells a container of the limit above the group that it has mounted") {
  CHECK(limits_in({{"proc/self/mountinfo", "32 22 0:28 /pod/a /mem ro - cgroup cgroup rw,memory\n"},
                   {"proc/self/cgroup", "4:memory:/pod/a/inner\n"},
                   {"mem/inner/memory.limit_in_bytes", "6000\n"},
                   {"mem/memory.limit_in_bytes", unlimited},
                   {"mem/memory.stat", "hierarchical_memory_limit 5000\n"}}) ==
        Found{{6000, 0}, {5000, 0}});
}

TEST_CASE("Slurm's limit is found without a control group") {
  constexpr double MB = 1 << 20;
  CHECK(limits_in({}).empty());
  CHECK(limits_in({}, {{"SLURM_MEM_PER_NODE", "0"}}).empty());
  CHECK(limits_in({}, {{"SLURM_MEM_PER_NODE", "4096"}}) == Found{{4096 * MB, 0}});
  CHECK(limits_in({}, {{"SLURM_MEM_PER_CPU", "500"}, {"SLURM_CPUS_ON_NODE", "4"}}) ==
        Found{{2000 * MB, 0}});
}
