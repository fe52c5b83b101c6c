// The limits on memory that Linux's control groups and Slurm set. The files are described in the
// kernel's cgroup-v2.rst and cgroup-v1/memory.rst, and in proc(5).
#pragma once

#include <string>
#include <vector>

namespace exabragg::limits {

struct GroupLimit {
  double bytes;
  std::string statistics; ///< The group's memory.stat, if it has one.

  /// What the group's processes hold and the kernel cannot take back, as it can cached files.
  [[nodiscard]] double used_bytes() const;
};

/// The limits of this process's groups, of either version, of all groups above them, and of its
/// Slurm job. All paths are taken to lie under `root`.
std::vector<GroupLimit> group_limits(const std::string& root = "");

} // namespace exabragg::limits
