// A list that crosses to or from the device in every evaluation, through memory that is kept.
#pragma once

#include "simtbx/device/memory.hpp"

#include <algorithm>

namespace exabragg::fit {

/// What a call returns holds until the next, which must follow a fence.
class Mirror {
public:
  explicit Mirror(std::string label) : label_(std::move(label)) {}

  /// Queues a copy of `values` to the device. Those before `first` are there already, in memory
  /// that was reserved for all.
  template <class T> std::span<const T> send(std::span<const T> values, std::size_t first = 0) {
    reserve(values.size_bytes());
    if (const auto added = values.subspan(first); !added.empty()) {
      const device::Memory staged = staged_.after(first * sizeof(T));
      std::ranges::copy(added, staged.as<T>().begin());
      device_.after(first * sizeof(T)).copy_from(staged, added.size_bytes());
    }
    return device_.as<const T>().first(values.size());
  }

  /// Queues setting `count` values on the device to 0.
  template <class T> std::span<T> zeros(std::size_t count) {
    reserve(count * sizeof(T));
    if (count > 0) {
      device_.clear();
    }
    return device_.as<T>().first(count);
  }

  /// The first `count` values, once all queued work is done.
  template <class T> [[nodiscard]] std::span<const T> fetch(std::size_t count) const {
    if (count > 0) {
      device_.first(count * sizeof(T)).copy_to(staged_);
    }
    return staged_.as<const T>().first(count);
  }

  void reserve(std::size_t bytes) {
    if (device_.size() < bytes) {
      device_ = device::Memory(label_, bytes);
      staged_ = device::Memory(label_, bytes, device::Memory::Place::staging);
    }
  }

private:
  std::string label_;
  device::Memory device_, staged_;
};

} // namespace exabragg::fit
