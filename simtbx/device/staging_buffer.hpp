// Memory through which small tables reach the device, in one copy each.
#pragma once

#include "simtbx/device/memory.hpp"

#include <algorithm>
#include <vector>

namespace exabragg::device {

inline std::size_t aligned(std::size_t bytes, std::size_t unit = 16) {
  return (bytes + unit - 1) / unit * unit;
}

/// Call within run().
class StagingBuffer {
public:
  struct Part {
    Memory staged, on_device;
  };

  StagingBuffer();

  /// Takes back every part. The work that used them must have ended.
  void clear();
  Part take(std::size_t bytes);
  /// Queues a copy of `values` to a part of their own, and gives their place on the device.
  template <class T> std::span<const T> upload(const std::vector<T>& values) {
    if (values.empty()) {
      return {};
    }
    const std::size_t bytes = values.size() * sizeof(T);
    const Part part = take(bytes);
    std::ranges::copy(values, part.staged.as<T>().begin());
    part.on_device.copy_from(part.staged, bytes);
    return part.on_device.as<const T>().first(values.size());
  }

private:
  std::vector<Part> holds_; ///< Parts come from the last, which is the largest.
  std::size_t used_ = 0;
};

} // namespace exabragg::device
