// One caller's queued work, from its first kernel to its last. The process knows of every task
// that has not ended, so that it can hold back frees, and call tasks off.
#pragma once

#include "simtbx/device/stream.hpp"

#include <atomic>
#include <thread>

namespace exabragg::device {

class Task {
public:
  /// `stop` asks the kernels to end early. It is called within run(), until they have.
  explicit Task(std::function<void()> stop) : stop_(std::move(stop)) {}

  /// Calls queue(), whose work is the task's even if it throws. Call it once, within run().
  static void perform(const std::shared_ptr<Task>& task, const std::function<void()>& queue);

  /// It throws if the work failed.
  [[nodiscard]] bool ended() const { return end_ && end_->reached(); }
  [[nodiscard]] bool called_off() const { return called_off_; }
  /// Returns once it has ended, and calls `meanwhile` about ten times a second. If that throws, all
  /// tasks that this thread queued are called off, and the exception passes on.
  void wait(const std::function<void()>& meanwhile) const;
  /// The device's time for it, once it has ended.
  [[nodiscard]] double seconds() const;

  /// Whether any task has not ended. Call within run().
  static bool any_pending();
  /// Stops the tasks of one thread, or of all, and waits for them.
  static void call_off(std::optional<std::thread::id> thread);

private:
  std::function<void()> stop_;
  std::thread::id thread_ = std::this_thread::get_id();
  std::optional<Event> begin_, end_;
  std::atomic<bool> called_off_ = false;
};

} // namespace exabragg::device
