#include "simtbx/result.hpp"

#include "simtbx/device/runtime.hpp"

#include <algorithm>
#include <atomic>

namespace exabragg {

const device::Memory& Result::host_memory() const {
  if (!device::is_gpu()) {
    return storage_->values;
  }
  device::run([&storage = *storage_] {
    if (storage.copied) {
      return;
    }
    if (storage.host_copy.size() != storage.values.size()) {
      storage.host_copy =
          device::Memory("host copy", storage.values.size(), device::Memory::Place::staging);
    }
    if (storage.lent) {
      device::fence_device();
    }
    storage.values.copy_to(storage.host_copy);
    storage.copied = !storage.lent;
  });
  return storage_->host_copy;
}

const device::Memory& Result::lend() const {
  if (device::is_gpu()) {
    device::run([&storage = *storage_] {
      storage.lent = true;
      storage.copied = false; // The borrower may write.
    });
  }
  return storage_->values;
}

ResultPool::Blank ResultPool::take(std::int64_t slots, ValueType type) {
  // Enough for a pipeline that renders, copies, compresses and writes at once.
  constexpr std::size_t most_kept = 16;
  const std::size_t bytes = static_cast<std::size_t>(slots) * size_of(type);
  auto idle = std::ranges::find_if(recent_, [&](const auto& storage) {
    return storage.use_count() == 1 && storage->values.size() == bytes;
  });
  if (idle == recent_.end()) {
    if (recent_.size() == most_kept) {
      recent_.erase(recent_.begin());
    }
    recent_.push_back(std::make_shared<Result::Storage>(
        Result::Storage{device::Memory("accumulator", bytes), {}}));
    idle = recent_.end() - 1;
  }
  std::atomic_thread_fence(std::memory_order_acquire); // After the last holder's reads.
  Result::Storage& storage = **idle;
  if (storage.lent) {
    device::fence_device();
  }
  storage.copied = storage.lent = false;
  return {Result(*idle, type), storage.values};
}

} // namespace exabragg
