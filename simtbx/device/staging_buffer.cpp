#include "simtbx/device/staging_buffer.hpp"

#include <utility>

namespace exabragg::device {
namespace {

/// Enough for the usual shot, so that not even the first allocates.
constexpr std::size_t first_capacity = std::size_t{64} << 10;

StagingBuffer::Part new_hold(std::size_t bytes) {
  return {Memory("shots", bytes, Memory::Place::staging), Memory("shots", bytes)};
}

} // namespace

StagingBuffer::StagingBuffer() : holds_{new_hold(first_capacity)} {}

void StagingBuffer::clear() {
  holds_.erase(holds_.begin(), holds_.end() - 1);
  used_ = 0;
}

StagingBuffer::Part StagingBuffer::take(std::size_t bytes) {
  bytes = aligned(bytes, 128);
  if (const std::size_t needed = used_ + bytes; needed > holds_.back().staged.size()) {
    holds_.push_back(new_hold(needed + needed / 4));
    used_ = 0;
  }
  const std::size_t offset = std::exchange(used_, used_ + bytes);
  return {holds_.back().staged.after(offset), holds_.back().on_device.after(offset)};
}

} // namespace exabragg::device
