// Rendered values, which know where their current copy is and move on demand.
#pragma once

#include "simtbx/device/memory.hpp"

#include <chrono>
#include <vector>

namespace exabragg {

enum class ValueType : std::uint8_t { float32, float64, int32 };

inline std::size_t size_of(ValueType type) { return type == ValueType::float64 ? 8 : 4; }

/// One value for each slot of a policy. Copies of a Result share the values, which stay valid as
/// long as any copy lives, whatever becomes of the simulator.
class Result {
public:
  [[nodiscard]] ValueType type() const { return type_; }
  [[nodiscard]] std::size_t size() const { return storage_->values.size() / size_of(type_); }

  /// The values on the host. On a GPU the first call copies them; T must match type().
  template <class T> [[nodiscard]] std::span<T> on_host() const { return host_memory().as<T>(); }
  /// The values where they were rendered. No work on them is pending.
  template <class T> [[nodiscard]] std::span<T> on_device() const { return lend().as<T>(); }

  /// The time of the shot's set-up and kernels.
  double render_seconds = 0;

private:
  friend class ResultPool;

  struct Storage {
    device::Memory values, host_copy;
    bool copied = false;
    bool lent = false; ///< Another library may have queued work on the values.
  };

  Result(std::shared_ptr<Storage> storage, ValueType type)
      : storage_(std::move(storage)), type_(type) {}
  [[nodiscard]] const device::Memory& host_memory() const;
  [[nodiscard]] const device::Memory& lend() const;

  std::shared_ptr<Storage> storage_;
  ValueType type_;
};

/// Hands out results, and reuses the memory of those that nobody holds any more. Call within
/// device::run().
class ResultPool {
public:
  struct Blank {
    Result result;
    device::Memory values; ///< The result's, to be written.
  };

  Blank take(std::int64_t slots, ValueType type);

  /// The result that queue(values) fills, once that work is done, with the time that it took.
  template <class Queue> Result filled(std::int64_t slots, ValueType type, const Queue& queue) {
    const auto start = std::chrono::steady_clock::now();
    Blank blank = take(slots, type);
    queue(blank.values);
    device::fence();
    blank.result.render_seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return blank.result;
  }

private:
  std::vector<std::shared_ptr<Result::Storage>> recent_;
};

} // namespace exabragg
