#include "simtbx/device/errand.hpp"

#include <algorithm>
#include <vector>

namespace exabragg::device {
namespace {

using Errands = std::vector<std::shared_ptr<Errand>>;

/// A device that has failed runs nothing more. Its error is for whoever reads a result.
bool is_over(const std::shared_ptr<Errand>& errand) {
  try {
    return errand->ended();
  } catch (const std::exception&) {
    return true;
  }
}

/// Call within run(). The list is never destroyed, since Kokkos's end needs it.
Errands& pending() {
  static auto* const errands = new Errands;
  std::erase_if(*errands, is_over);
  return *errands;
}

} // namespace

void Errand::perform(const std::shared_ptr<Errand>& errand, const std::function<void()>& queue) {
  errand->begin_.emplace();
  if (is_gpu()) {
    pending().push_back(errand);
  }
  const auto close = [&] {
    errand->end_ = errand->begin_; // This stays if the device takes no more marks.
    errand->end_ = Mark();
  };
  try {
    queue();
  } catch (...) {
    close();
    throw;
  }
  close();
}

void Errand::wait(const std::function<void()>& meanwhile) const {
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

double Errand::seconds() const { return begin_ && end_ ? end_->seconds_since(*begin_) : 0; }

bool Errand::any_pending() { return !pending().empty(); }

void Errand::call_off(std::optional<std::thread::id> thread) {
  const auto stop_all = [&] {
    bool found = false;
    for (const auto& errand : Errands(pending())) {
      if (!thread || errand->thread_ == *thread) {
        errand->called_off_ = found = true;
        errand->stop_();
      }
    }
    return found;
  };
  // An errand's upload may come after the request to stop, and undo it.
  while (compute(stop_all)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

} // namespace exabragg::device
