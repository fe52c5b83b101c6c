#include "simtbx/model/control_groups.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace exabragg::limits {
namespace {

/// The sum of the named entries, in a file whose lines each have a name and a number.
double sum_in(const std::string& path, std::initializer_list<std::string_view> names) {
  std::array<char, 4096> buffer{}; // Every allocation is checked, so this one stays off the heap.
  std::ifstream file;
  file.rdbuf()->pubsetbuf(buffer.data(), buffer.size());
  file.open(path);
  double sum = 0;
  for (std::string name, value; file >> name >> value;) {
    sum += std::ranges::count(names, name) > 0 ? std::strtod(value.c_str(), nullptr) : 0;
  }
  return sum;
}

bool lists_memory(const std::string& list) {
  return ("," + list + ",").find(",memory,") != std::string::npos;
}

/// This process's group in version 2's hierarchy, or in version 1's for memory. "/" becomes "".
std::string own_group(const std::string& root, bool unified) {
  std::ifstream file(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  for (std::string path; std::getline(file, number, ':') && std::getline(file, controllers, ':') &&
                         std::getline(file, path);) {
    if (unified ? controllers.empty() : lists_memory(controllers)) {
      return path == "/" ? "" : path;
    }
  }
  return "";
}

/// mountinfo writes a space or a backslash as a backslash and three octal digits.
std::string unescaped(std::string path) {
  for (std::size_t at = 0; (at = path.find('\\', at)) != std::string::npos; ++at) {
    const auto code = std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8);
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

void add_limit(std::vector<GroupLimit>& limits, double bytes, const std::string& statistics) {
  constexpr double unlimited = 0x1p62; // Version 1 writes a number above this, and 2 writes "max".
  if (bytes > 0 && bytes < unlimited) {
    limits.push_back({bytes, statistics});
  }
}

/// Adds the limits from the group `below` the mount point up to the one that is mounted.
void add_groups(std::vector<GroupLimit>& limits, const std::string& mount_point, std::string below,
                bool unified) {
  for (;; below.resize(below.rfind('/'))) {
    const std::string folder = mount_point + below;
    const std::string statistics = folder + "/memory.stat";
    double bytes = 0;
    std::ifstream(folder + (unified ? "/memory.max" : "/memory.limit_in_bytes")) >> bytes;
    add_limit(limits, bytes, statistics);
    if (below.empty()) {
      // Version 1 also tells of the groups that a container cannot see.
      if (const double least = sum_in(statistics, {"hierarchical_memory_limit"}); least != bytes) {
        add_limit(limits, least, statistics);
      }
      return;
    }
  }
}

/// A site may enforce this by watching the job, without a control group. 0 means the whole node.
double slurm_bytes() {
  const auto number = [](const char* name) {
    const char* text = std::getenv(name);
    return text == nullptr ? 0 : std::strtod(text, nullptr);
  };
  const double per_node = number("SLURM_MEM_PER_NODE");
  const double by_cores = number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE");
  return 0x1p20 * std::max(per_node, by_cores);
}

} // namespace

double GroupLimit::used_bytes() const {
  // Version 1 has "shmem" too, but for the group without those below it.
  const double first_version = sum_in(statistics, {"total_rss", "total_shmem"});
  return first_version > 0 ? first_version : sum_in(statistics, {"anon", "shmem"});
}

std::vector<GroupLimit> group_limits(const std::string& root) {
  std::vector<GroupLimit> limits;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream fields(line);
    std::string skipped;
    std::string mounted;
    std::string mount_point;
    fields >> skipped >> skipped >> skipped >> mounted >> mount_point;
    while (fields >> skipped && skipped != "-") {
    }
    std::string type;
    std::string options;
    fields >> type >> skipped >> options;
    const bool unified = type == "cgroup2";
    if (unified || (type == "cgroup" && lists_memory(options))) {
      // A container mounts only its own part of the hierarchy.
      const std::string top = mounted == "/" ? "" : unescaped(mounted);
      const std::string group = own_group(root, unified);
      if ((group + "/").starts_with(top + "/")) {
        add_groups(limits, root + unescaped(mount_point), group.substr(top.size()), unified);
      }
    }
  }
  add_limit(limits, slurm_bytes(), "");
  return limits;
}

} // namespace exabragg::limits
