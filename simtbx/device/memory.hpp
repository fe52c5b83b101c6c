// Memory that kernels can reach. A host object owns it; a kernel gets spans of it by value.
// These may be created, copied and dropped on any thread.
#pragma once

#include "simtbx/device/runtime.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace exabragg::device {

/// A shared, uninitialised Kokkos View of bytes, labelled "exabragg::" + `label`.
class Memory {
public:
  enum class Place : std::uint8_t {
    device,
    staging ///< On the host, and pinned where the device is a GPU.
  };

  Memory() = default;
  /// Throws InputError, before allocating, if there is no room.
  Memory(const std::string& label, std::size_t bytes, Place place = Place::device);

  /// A copy of `values` on the device.
  template <class T> static Memory upload(const std::string& label, std::span<const T> values) {
    return upload_bytes(label, std::as_bytes(values));
  }
  /// For `values` that never change, and that `owner` keeps alive. The host shares them as they
  /// are, and a GPU has one copy however often this is called.
  static Memory share(const std::string& label, std::span<const std::byte> values,
                      std::shared_ptr<const void> owner);

  /// Makes it hold at least `bytes`, with room for a little more. The contents may be lost.
  void reserve(const std::string& label, std::size_t bytes);

  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  template <class T> [[nodiscard]] std::span<T> as() const {
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }
  /// The same memory, less its first `bytes`.
  [[nodiscard]] Memory after(std::size_t bytes) const;
  /// The same memory, as far as its first `bytes`.
  [[nodiscard]] Memory first(std::size_t bytes) const;

  /// Queues a copy of the first `bytes` of `staged`, which must not change before the next fence.
  void copy_from(const Memory& staged, std::size_t bytes) const;
  /// Copies to `staged` once all queued work is done, and returns when the host may read it.
  void copy_to(const Memory& staged) const;
  /// Queues that copy, and returns at once.
  void queue_copy_to(const Memory& staged) const;
  /// Queues a copy to other memory on the device.
  void queue_copy_on_device(const Memory& other) const;
  /// Queues setting every byte to 0.
  void clear() const;

private:
  static Memory upload_bytes(const std::string& label, std::span<const std::byte> values);

  std::shared_ptr<const void> owner_;
  std::span<std::byte> bytes_;
};

/// The bytes that this process holds in Memory on the device. What is only shared does not count.
std::size_t allocated_bytes();
/// The bytes that can still be had on the device. Call within run().
double free_bytes();

} // namespace exabragg::device
