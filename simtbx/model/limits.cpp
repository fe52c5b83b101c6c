#include "simtbx/model/limits.hpp"

#include "simtbx/model/error.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace exabragg::limits {

void require_memory(std::string_view what, double bytes, double available) {
  if (bytes > available) {
    const auto gigabytes = [](double count) { return std::round(count / 1e7) / 100; };
    detail::refuse(what, " needs ", gigabytes(bytes), " GB of memory, and there are ",
                   gigabytes(available), " GB: ask for less");
  }
}

double host_memory_bytes() {
  double bytes =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0) {
    bytes = std::min(bytes, static_cast<double>(limit.rlim_cur));
  }
  if (double limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit) {
    bytes = std::min(bytes, limit);
  }
  return bytes;
}

} // namespace exabragg::limits
