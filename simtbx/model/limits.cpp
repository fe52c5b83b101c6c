#include "simtbx/model/limits.hpp"

#include "simtbx/model/control_groups.hpp"
#include "simtbx/model/error.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <utility>

namespace exabragg::limits {

void require_memory(std::string_view what, double bytes, double available) {
  if (bytes > available) {
    const auto gigabytes = [](double count) { return std::round(count / 1e7) / 100; };
    detail::refuse(what, " needs ", gigabytes(bytes), " GB of memory, and there are ",
                   gigabytes(available), " GB: ask for less");
  }
}

double host_memory_bytes() {
  struct {
    double mapped, resident, of_files, code, unused, data;
  } pages{};
  std::ifstream("/proc/self/statm") >> pages.mapped >> pages.resident >> pages.of_files >>
      pages.code >> pages.unused >> pages.data;
  const auto page = static_cast<double>(sysconf(_SC_PAGESIZE));
  const double own = page * (pages.resident - pages.of_files);
  double bytes = page * static_cast<double>(sysconf(_SC_PHYS_PAGES)) - own;
  // Never destroyed: other threads may still call while the process exits.
  static const auto* const groups = new std::vector(group_limits());
  for (const GroupLimit& group : *groups) {
    bytes = std::min(bytes, group.bytes - std::max(own, group.used_bytes()));
  }
  for (const auto& [resource, used] :
       {std::pair(RLIMIT_AS, pages.mapped), std::pair(RLIMIT_DATA, pages.data)}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) {
      bytes = std::min(bytes, static_cast<double>(limit.rlim_cur) - page * used);
    }
  }
  return std::max(bytes, 0.0);
}

} // namespace exabragg::limits
