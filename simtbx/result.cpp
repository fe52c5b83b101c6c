#include "simtbx/result.hpp"

#include <algorithm>
#include <atomic>
#include <stdexcept>

namespace exabragg {

using device::Memory;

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

Memory Result::host_memory() const {
  wait();
  Storage& storage = *storage_;
  if (!device::is_gpu()) {
    return own_part(storage.values);
  }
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
    std::optional<device::Mark> arrived;
    device::Stream::sideline().run([&] {
      if (storage.lent) {
        device::fence_device();
      }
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

ResultPool::Blank ResultPool::take(std::int64_t slots, ValueType type, std::size_t rows) {
  // Enough for a pipeline that renders, compresses, copies and writes at once.
  constexpr std::size_t most_kept = 32;
  const std::size_t row_bytes = static_cast<std::size_t>(slots) * size_of(type);
  const auto is_idle = [](const Kept& each) { return each.storage.use_count() == 1; };
  const auto fits = [&](const Kept& each) {
    return each.storage->values.size() == rows * row_bytes;
  };
  auto idle =
      std::ranges::find_if(kept_, [&](const Kept& each) { return is_idle(each) && fits(each); });
  if (idle == kept_.end()) {
    std::erase_if(kept_, [&](const Kept& each) {
      return is_idle(each) && each.last_taken + most_kept < taken_;
    });
    if (kept_.size() == most_kept) {
      kept_.erase(std::ranges::min_element(kept_, {}, &Kept::last_taken));
    }
    const auto storage = std::make_shared<Result::Storage>();
    storage->values = Memory("accumulator", rows * row_bytes);
    idle = kept_.insert(kept_.end(), {storage, 0});
  }
  std::atomic_thread_fence(std::memory_order_acquire); // After the last holder's reads.
  idle->last_taken = ++taken_;
  Result::Storage& storage = *idle->storage;
  if (storage.lent) {
    device::fence_device();
  }
  storage.row_bytes = row_bytes;
  storage.copied.assign(rows, false);
  storage.lent = false;
  return {Result(idle->storage, type), storage.values};
}

} // namespace exabragg
