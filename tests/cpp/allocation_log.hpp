// Records what is allocated while it lives: through Kokkos, by its Tools callback, and by `new`.
#pragma once

#include <cstddef>
#include <map>
#include <string>

/// The sum of all sizes that the program has asked of `new`.
std::size_t heap_bytes_so_far();

class AllocationLog {
public:
  AllocationLog();
  ~AllocationLog();
  AllocationLog(const AllocationLog&) = delete;
  AllocationLog& operator=(const AllocationLog&) = delete;

  /// Bytes by label.
  std::map<std::string, std::size_t> views;
  /// The sum of all sizes asked of `new`, freed or not.
  [[nodiscard]] std::size_t heap_bytes() const;

private:
  std::size_t heap_before_;
};
