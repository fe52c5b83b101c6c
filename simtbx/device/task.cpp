#include "simtbx/device/task.hpp"

#include <algorithm>
#include <vector>

namespace exabragg::device {
namespace {

using Tasks = std::vector<std::shared_ptr<Task>>;

/// A device that has failed runs nothing more. Its error is for whoever reads a result.
bool is_over(const std::shared_ptr<Task>& task) {
  try {
    return task->ended();
  } catch (const std::exception&) {
    return true;
  }
}

/// Call within run(). The list is never destroyed, since Kokkos's end needs it.
Tasks& pending() {
  static auto* const tasks = new Tasks;
  std::erase_if(*tasks, is_over);
  return *tasks;
}

} // namespace

void Task::perform(const std::shared_ptr<Task>& task, const std::function<void()>& queue) {
  task->begin_.emplace();
  if (is_gpu()) {
    pending().push_back(task);
  }
  const auto close = [&] {
    task->end_ = task->begin_; // This stays if the device takes no more events.
    task->end_ = Event();
  };
  try {
    queue();
  } catch (...) {
    close();
    throw;
  }
  close();
}

void Task::wait(const std::function<void()>& meanwhile) const {
  if (!end_) {
    return;
  }
  const std::function<void()> guarded = [&] {
    try {
      meanwhile();
    } catch (...) {
      call_off(std::this_thread::get_id());
      throw;
    }
  };
  end_->wait(meanwhile ? guarded : meanwhile);
}

double Task::seconds() const { return begin_ && end_ ? end_->seconds_since(*begin_) : 0; }

bool Task::any_pending() { return !pending().empty(); }

void Task::call_off(std::optional<std::thread::id> thread) {
  const auto stop_all = [&] {
    bool found = false;
    for (const auto& task : Tasks(pending())) {
      if (!thread || task->thread_ == *thread) {
        task->called_off_ = found = true;
        task->stop_();
      }
    }
    return found;
  };
  // A task's upload may come after the request to stop, and undo it.
  while (compute(stop_all)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

} // namespace exabragg::device
