#include "simtbx/render_queue.hpp"

#include <algorithm>

namespace exabragg {
namespace {

using device::Monitor;
using device::Rendering;

/// Enough to keep a GPU busy while the host plans, and few enough to stop soon.
constexpr std::size_t most_in_hand = 4;

class WatchOf final : public device::Watch {
public:
  WatchOf(Monitor& monitor, const Watcher& watcher) : monitor_(monitor), watcher_(watcher) {}

  void poll() override {
    const auto [terms, share] = monitor_.progress();
    watcher_(terms, share);
  }
  void stop() override { monitor_.stop(); }

private:
  Monitor& monitor_;
  const Watcher& watcher_;
};

void perform(const std::shared_ptr<Rendering>& rendering, const std::function<void()>& queue) {
  device::Task::perform({rendering, &rendering->task}, queue);
}

} // namespace

RenderQueue::Place* RenderQueue::free_place() {
  if (places_.empty()) {
    device::Stream::sideline(); // To make that while kernels run would wait for them.
  }
  // Work ends in turn, so the oldest is the first to be free.
  if (!places_.empty() && (!places_.front().rendering || places_.front().rendering->task.ended())) {
    std::ranges::rotate(places_, places_.begin() + 1);
  } else if (places_.size() < most_in_hand) {
    places_.emplace_back();
  } else {
    return nullptr;
  }
  places_.back().rendering.reset();
  places_.back().staging.clear();
  return &places_.back();
}

Result RenderQueue::queue(Shape shape, const Watcher& watcher,
                          const std::function<void(const Target&)>& fill,
                          const std::function<void(device::StagingBuffer&)>& prepare) {
  const auto rendering = std::make_shared<Rendering>();
  WatchOf watch(rendering->monitor, watcher);
  std::optional<Result> result;
  std::shared_ptr<Rendering> oldest;
  const auto try_to_queue = [&] {
    Place* place = free_place();
    if (place == nullptr) {
      oldest = places_.front().rendering;
      return;
    }
    if (prepare) {
      prepare(place->staging);
    }
    const auto start = std::chrono::steady_clock::now();
    const ResultPool::Blank blank = results_.take(shape.slots, shape.type, shape.rows);
    rendering->host_seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    place->rendering = rendering;
    perform(rendering, [&] { fill({blank.values, place->staging, rendering->monitor}); });
    result = blank.result;
  };
  // A GPU's caller may wait while it queues, for the size of a list of spots.
  bool interrupted = false;
  if (watcher && device::is_gpu()) {
    rendering->monitor.watcher = [&](std::string_view terms, double share) {
      interrupted = true;
      watcher(terms, share);
      interrupted = false;
    };
  }
  for (;;) {
    try {
      stream_.run(try_to_queue, watcher ? &watch : nullptr);
    } catch (...) {
      if (interrupted) {
        device::Task::call_off(std::this_thread::get_id());
      }
      throw;
    }
    if (result) {
      rendering->monitor.watcher = {};
      result->rendering_ = rendering;
      return *result;
    }
    oldest->wait(watcher);
  }
}

Result
RenderQueue::derive(const Result& source, Shape shape,
                    const std::function<void(const device::Memory&, const device::Memory&)>& fill) {
  const auto rendering = std::make_shared<Rendering>();
  rendering->source = source.rendering_;
  return device::compute([&] {
    ResultPool::Blank blank = results_.take(shape.slots, shape.type, shape.rows);
    stream_.run([&] {
      perform(rendering, [&] { fill(source.own_part(source.storage_->values), blank.values); });
    });
    blank.result.rendering_ = rendering;
    return blank.result;
  });
}

} // namespace exabragg
