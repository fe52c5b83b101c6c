// Rendered values, which know where their current copy is and move on demand.
#pragma once

#include "simtbx/device/memory.hpp"
#include "simtbx/device/monitor.hpp"

#include <atomic>
#include <chrono>
#include <vector>

namespace exabragg {

enum class ValueType : std::uint8_t { float32, float64, int32 };

inline std::size_t size_of(ValueType type) { return type == ValueType::float64 ? 8 : 4; }

class RenderQueue;
class ResultPool;

/// One value for each slot of a policy, in a row for each shot. Copies of a Result share the
/// values, which stay valid as long as any copy lives, whatever becomes of the simulator.
class Result {
public:
  [[nodiscard]] ValueType type() const { return type_; }
  [[nodiscard]] std::size_t size() const { return rows_ * storage_->row_bytes / size_of(type_); }
  [[nodiscard]] std::size_t row_count() const { return rows_; }
  /// Some of the rows, without a copy. Throws std::out_of_range.
  [[nodiscard]] Result rows(std::size_t first, std::size_t count) const;

  /// The values on the host. On a GPU the first call copies them; T must match type().
  template <class T> [[nodiscard]] std::span<T> on_host() const { return host_memory().as<T>(); }
  /// The values where they were rendered. No work on them is pending. The caller may queue its own
  /// while it holds the result. On SYCL it must wait for that before it reads or drops the result.
  template <class T> [[nodiscard]] std::span<T> on_device() const { return lend().as<T>(); }

  /// The same for exabragg's own kernels to read, once a borrower's work has ended too.
  template <class T> [[nodiscard]] std::span<T> settled() const { return settled_memory().as<T>(); }
  /// The same values in other memory on the device.
  [[nodiscard]] Result copy() const;

  /// Returns once the values are rendered, as the calls above do, and gives the time of the
  /// set-up and kernels. Rows share that time equally. It throws if the rendering failed or was
  /// called off. If `watcher` throws, all that this thread has queued is called off.
  double wait(const Watcher& watcher = {}) const; // NOLINT(modernize-use-nodiscard)
  [[nodiscard]] bool called_off() const { return rendering_ && rendering_->called_off(); }

  /// What wait() gives. A result that was only queued has 0 here.
  double render_seconds = 0;

private:
  friend class ResultPool;
  friend class RenderQueue;

  struct Storage {
    device::Memory values, host_copy;
    std::size_t row_bytes = 0;
    std::vector<bool> copied;       ///< For each row.
    std::atomic<bool> lent = false; ///< Another library may have queued work on the values.
    std::mutex copying;
    std::shared_ptr<ResultPool> copies; ///< For copy(), since to free memory waits for the device.
  };

  Result(std::shared_ptr<Storage> storage, ValueType type)
      : storage_(std::move(storage)), type_(type), rows_(storage_->copied.size()) {}
  [[nodiscard]] device::Memory own_part(const device::Memory& whole) const;
  [[nodiscard]] device::Memory host_memory() const;
  [[nodiscard]] device::Memory settled_memory() const;
  [[nodiscard]] device::Memory lend() const;

  std::shared_ptr<Storage> storage_;
  ValueType type_;
  std::size_t first_row_ = 0, rows_;
  std::shared_ptr<device::Rendering> rendering_;
};

/// Hands out results, and reuses the memory of those that nobody holds any more. Call within
/// device::run(), and fill them all on one stream.
class ResultPool {
public:
  struct Blank {
    Result result;
    device::Memory values; ///< The result's, to be written.
  };

  Blank take(std::int64_t slots, ValueType type, std::size_t rows = 1);

  /// The result that queue(values) fills, once that work is done, with the time that it took.
  template <class Queue>
  Result filled(std::int64_t slots, ValueType type, const Queue& queue, std::size_t rows = 1) {
    const auto start = std::chrono::steady_clock::now();
    Blank blank = take(slots, type, rows);
    queue(blank.values);
    device::fence();
    blank.result.render_seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return blank.result;
  }

private:
  struct Kept {
    std::shared_ptr<Result::Storage> storage;
    std::size_t last_taken;
    /// Of memory that was lent and is held no more: the end of all that a borrower can have queued.
    std::optional<device::Event> returned;
  };

  /// Memory of this size that nothing uses, or null if more should be allocated.
  Kept* reusable(std::size_t bytes);

  std::vector<Kept> kept_;
  std::size_t taken_ = 0;
};

} // namespace exabragg
