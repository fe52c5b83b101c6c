#include "simtbx/result.hpp"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <utility>

namespace exabragg {

using device::Event;
using device::Memory;

namespace {

/// Enough for a pipeline that renders, compresses, copies and writes at once.
constexpr std::size_t most_kept = 32;

/// Whether to allocate `bytes` more, and not wait for borrowers who may still use `resting` bytes.
bool can_spare(std::size_t bytes, std::size_t resting) {
  return resting < std::max(std::size_t{1} << 30, 2 * bytes) &&
         static_cast<double>(4 * bytes + resting) < device::free_bytes();
}

} // namespace

Result Result::rows(std::size_t first, std::size_t count) const {
  if (first > rows_ || count > rows_ - first) {
    throw std::out_of_range("the result has only " + std::to_string(rows_) + " rows");
  }
  Result part = *this;
  part.first_row_ += first;
  part.rows_ = count;
  part.render_seconds *=
      static_cast<double>(count) / static_cast<double>(std::max<std::size_t>(rows_, 1));
  return part;
}

double Result::wait(const Watcher& watcher) const {
  if (!rendering_) {
    return render_seconds;
  }
  rendering_->wait(watcher);
  if (called_off()) {
    throw std::runtime_error("this result's rendering was interrupted: render it again");
  }
  return rendering_->seconds() * static_cast<double>(rows_) /
         static_cast<double>(std::max<std::size_t>(storage_->copied.size(), 1));
}

Memory Result::own_part(const Memory& whole) const {
  return whole.after(first_row_ * storage_->row_bytes).first(rows_ * storage_->row_bytes);
}

Memory Result::settled_memory() const {
  wait();
  if (storage_->lent) {
    device::compute([] { return Event(Event::Scope::device); }).wait();
  }
  return own_part(storage_->values);
}

Result Result::copy() const {
  const Memory values = settled_memory();
  const auto slots = static_cast<std::int64_t>(storage_->row_bytes / size_of(type_));
  return device::compute([&] {
    if (!storage_->copies) {
      storage_->copies = std::make_shared<ResultPool>();
    }
    const auto fill = [&](const Memory& copied) { values.queue_copy_on_device(copied); };
    return storage_->copies->filled(slots, type_, fill, rows_);
  });
}

Memory Result::host_memory() const {
  Memory values = settled_memory();
  if (!device::is_gpu()) {
    return values;
  }
  Storage& storage = *storage_;
  // The copy runs beside later shots' kernels, and no turn on the device is held while it does.
  const std::scoped_lock lock(storage.copying);
  const auto begin = storage.copied.begin() + static_cast<std::ptrdiff_t>(first_row_);
  const auto end = begin + static_cast<std::ptrdiff_t>(rows_);
  if (storage.host_copy.size() != storage.values.size()) {
    storage.host_copy = Memory("host copy", storage.values.size(), Memory::Place::staging);
  }
  if (const auto known = static_cast<std::size_t>(std::find(begin, end, false) - begin);
      known < rows_) {
    const Result missing = rows(known, rows_ - known);
    std::optional<Event> arrived;
    device::Stream::sideline().run([&] {
      missing.own_part(storage.values).queue_copy_to(missing.own_part(storage.host_copy));
      arrived.emplace();
    });
    arrived->wait(); // NOLINT(bugprone-unchecked-optional-access): run() sets it, or throws.
    std::fill(begin, end, !storage.lent);
  }
  return own_part(storage.host_copy);
}

Memory Result::lend() const {
  wait();
  Storage& storage = *storage_;
  if (device::is_gpu()) {
    const std::scoped_lock lock(storage.copying);
    storage.lent = true;
    // The borrower may write.
    std::fill_n(storage.copied.begin() + static_cast<std::ptrdiff_t>(first_row_), rows_, false);
  }
  return own_part(storage.values);
}

ResultPool::Kept* ResultPool::reusable(std::size_t bytes) {
  std::optional<Event> now;
  Kept* free = nullptr;
  Kept* oldest = nullptr;
  std::size_t resting = 0;
  for (Kept& each : kept_) {
    if (each.storage.use_count() > 1 || each.storage->values.size() != bytes) {
      continue;
    }
    std::atomic_thread_fence(std::memory_order_acquire); // After the last holder's reads.
    // A borrower may drop its tensor while its kernels are still queued, on any of its streams.
    if (each.storage->lent.exchange(false)) {
      each.returned = now ? *now : now.emplace(Event::Scope::device);
    }
    if (free == nullptr && (!each.returned || each.returned->reached())) {
      free = &each;
    }
    if (oldest == nullptr || each.last_taken < oldest->last_taken) {
      oldest = &each;
    }
    resting += bytes;
  }
  if (free != nullptr || oldest == nullptr) {
    return free;
  }
  return kept_.size() < most_kept && can_spare(bytes, resting) ? nullptr : oldest;
}

ResultPool::Blank ResultPool::take(std::int64_t slots, ValueType type, std::size_t rows) {
  const std::size_t row_bytes = static_cast<std::size_t>(slots) * size_of(type);
  Kept* idle = reusable(rows * row_bytes);
  if (idle == nullptr) {
    std::erase_if(kept_, [&](const Kept& each) {
      return each.storage.use_count() == 1 && each.storage->values.size() != rows * row_bytes &&
             each.last_taken + most_kept < taken_;
    });
    if (kept_.size() == most_kept) {
      kept_.erase(std::ranges::min_element(kept_, {}, &Kept::last_taken));
    }
    const auto storage = std::make_shared<Result::Storage>();
    storage->values = Memory("accumulator", rows * row_bytes);
    idle = &kept_.emplace_back(Kept{storage, 0, {}});
  }
  if (const std::optional<Event> returned = std::exchange(idle->returned, {})) {
    returned->wait();
  }
  idle->last_taken = ++taken_;
  Result::Storage& storage = *idle->storage;
  storage.row_bytes = row_bytes;
  storage.copied.assign(rows, false);
  return {Result(idle->storage, type), storage.values};
}

} // namespace exabragg
