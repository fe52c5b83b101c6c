// Memory through which small tables reach the device, in one copy each.
#pragma once

#include "simtbx/device/memory.hpp"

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

private:
  std::vector<Part> holds_; ///< Parts come from the last, which is the largest.
  std::size_t used_ = 0;
};

} // namespace exabragg::device
