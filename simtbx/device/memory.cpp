#include "simtbx/device/memory.hpp"

#include "simtbx/device/kokkos.hpp"
#include "simtbx/device/runtime.hpp"
#include "simtbx/model/error.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <map>

namespace exabragg::device {
namespace {

template <class MemorySpace> using Bytes = Kokkos::View<char*, MemorySpace>;
using DeviceSpace = Space::memory_space;

std::atomic<std::size_t>& device_bytes() {
  static std::atomic<std::size_t> bytes = 0;
  return bytes;
}

template <class MemorySpace> auto unowned(std::span<const std::byte> bytes, std::size_t count) {
  return Kokkos::View<char*, MemorySpace, Kokkos::MemoryTraits<Kokkos::Unmanaged>>(
      reinterpret_cast<char*>(const_cast<std::byte*>(bytes.data())), count);
}

template <class MemorySpace>
std::span<std::byte> allocate(const std::string& label, std::size_t bytes, std::size_t counted,
                              std::shared_ptr<const void>& owner) {
  Bytes<MemorySpace>* view = nullptr;
  try {
    const std::string name = "exabragg::" + label;
    if constexpr (on_gpu && std::is_same_v<MemorySpace, DeviceSpace>) {
      // Without an instance, Kokkos would wait for its own, and so for the default stream.
      view = new Bytes<MemorySpace>(
          Kokkos::view_alloc(current_space(), name, Kokkos::WithoutInitializing), bytes);
    } else {
      view = new Bytes<MemorySpace>(Kokkos::view_alloc(name, Kokkos::WithoutInitializing), bytes);
    }
  } catch (const std::exception&) {
    // What is free may lie in pieces, or another process may have taken it since the check.
    exabragg::detail::refuse("the ", label, " needs ", std::ceil(static_cast<double>(bytes) / 1e6),
                             " MB of memory, which is more than is free: ask for less");
  }
  device_bytes() += counted;
  owner.reset(view, [counted](auto* owned) {
    device_bytes() -= counted;
    run_release([owned] { delete owned; });
  });
  return {reinterpret_cast<std::byte*>(view->data()), bytes};
}

/// Kokkos itself fills bytes one by one, or on one thread, depending on its version.
void clear_on_host(std::span<std::byte> bytes) {
  constexpr std::size_t block = std::size_t{1} << 18;
  using Blocks = Kokkos::RangePolicy<Kokkos::DefaultHostExecutionSpace>;
  Kokkos::parallel_for(
      "exabragg::clear", Blocks(0, (bytes.size() + block - 1) / block), [bytes](std::size_t i) {
        std::memset(&bytes[i * block], 0, std::min(bytes.size() - i * block, +block));
      });
}

} // namespace

Memory::Memory(const std::string& label, std::size_t bytes, Place place) {
  run([&] {
    const bool staging = place == Place::staging;
    const auto room = [&] { return staging ? limits::host_memory_bytes() : free_bytes(); };
    double free = room();
    if (static_cast<double>(bytes) > free / 2) {
      release_now();
      free = room();
    }
    limits::require_memory("the " + label, static_cast<double>(bytes), free);
    bytes_ = staging ? allocate<StagingSpace>(label, bytes, 0, owner_)
                     : allocate<DeviceSpace>(label, bytes, bytes, owner_);
  });
}

Memory Memory::upload_bytes(const std::string& label, std::span<const std::byte> values) {
  Memory memory(label, values.size());
  run([&] {
    Kokkos::deep_copy(current_space(), unowned<DeviceSpace>(memory.bytes_, values.size()),
                      unowned<Kokkos::HostSpace>(values, values.size()));
    fence();
  });
  return memory;
}

Memory Memory::share(const std::string& label, std::span<const std::byte> values,
                     std::shared_ptr<const void> owner) {
  Memory memory;
  if (!on_gpu || values.empty()) {
    memory.owner_ = std::move(owner);
    memory.bytes_ = {const_cast<std::byte*>(values.data()), values.size()};
    return memory;
  }
  // An upload keeps its owner alive, so no other values can come to lie at the same address.
  struct Upload {
    std::shared_ptr<const void> owner;
    Memory copy;
  };
  run([&] {
    static std::map<const std::byte*, std::weak_ptr<const Upload>> uploads;
    std::erase_if(uploads, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<const Upload> upload = uploads[values.data()].lock();
    if (!upload) {
      upload = std::make_shared<Upload>(Upload{std::move(owner), upload_bytes(label, values)});
      uploads[values.data()] = upload;
    }
    memory.bytes_ = upload->copy.bytes_;
    memory.owner_ = upload;
  });
  return memory;
}

void Memory::reserve(const std::string& label, std::size_t bytes) {
  if (size() < bytes) {
    *this = {};
    *this = Memory(label, bytes + bytes / 4);
  }
}

Memory Memory::after(std::size_t bytes) const {
  Memory rest = *this;
  rest.bytes_ = bytes_.subspan(bytes);
  return rest;
}

Memory Memory::first(std::size_t bytes) const {
  Memory part = *this;
  part.bytes_ = bytes_.first(bytes);
  return part;
}

void Memory::copy_from(const Memory& staged, std::size_t bytes) const {
  run([&] {
    Kokkos::deep_copy(current_space(), unowned<DeviceSpace>(bytes_, bytes),
                      unowned<StagingSpace>(staged.bytes_, bytes));
  });
}

void Memory::copy_to(const Memory& staged) const {
  run([&] {
    queue_copy_to(staged);
    fence();
  });
}

void Memory::queue_copy_to(const Memory& staged) const {
  run([&] {
    Kokkos::deep_copy(current_space(), unowned<StagingSpace>(staged.bytes_, size()),
                      unowned<DeviceSpace>(bytes_, size()));
  });
}

void Memory::queue_copy_on_device(const Memory& other) const {
  run([&] {
    Kokkos::deep_copy(current_space(), unowned<DeviceSpace>(other.bytes_, size()),
                      unowned<DeviceSpace>(bytes_, size()));
  });
}

void Memory::clear() const {
  run([bytes = bytes_] {
    if (on_gpu) {
      Kokkos::deep_copy(current_space(), unowned<DeviceSpace>(bytes, bytes.size()), char{0});
    } else {
      clear_on_host(bytes);
    }
  });
}

std::size_t allocated_bytes() { return device_bytes(); }

double free_bytes() { return vendor::free_bytes(Space(), static_cast<double>(device_bytes())); }

} // namespace exabragg::device
