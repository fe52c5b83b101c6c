#include "simtbx/device/runtime.hpp"

#include "simtbx/device/kokkos.hpp"
#include "simtbx/device/launcher.hpp"
#include "simtbx/device/override.hpp"
#include "simtbx/device/task.hpp"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <future>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

namespace exabragg::device {
namespace {

using namespace std::chrono_literals;

thread_local bool inside_run = false;
thread_local bool inside_poll = false;

/// Polls until ends_within(patience) is true.
template <class Wait> void poll_until(Watch& watch, const Wait& ends_within) {
  while (!ends_within(100ms)) {
    const Override polling(inside_poll, true);
    watch.poll();
  }
}

/// The same for work that has begun, and so must have ended before an exception passes on.
template <class Wait> void see_through(Watch& watch, const Wait& ends_within) {
  std::exception_ptr thrown;
  try {
    poll_until(watch, ends_within);
    return;
  } catch (...) {
    thrown = std::current_exception();
  }
  do {
    watch.stop();
  } while (!ends_within(10ms));
  std::rethrow_exception(thrown);
}

/// A thread that does one task at a time for others. Kokkos 3's OpenMP backend serves only the
/// thread that started it, and OpenMP would start a new team for every calling thread.
class KokkosThread {
public:
  KokkosThread() {
    std::thread([this] { serve(); }).detach();
  }

  void run(const std::function<void()>& work, Watch* watch) {
    std::packaged_task<void()> task(std::cref(work));
    std::future<void> done = task.get_future();
    {
      const std::scoped_lock lock(mutex_);
      task_ = std::move(task);
    }
    posted_.notify_one();
    if (watch != nullptr) {
      see_through(*watch, [&](std::chrono::milliseconds patience) {
        return done.wait_for(patience) == std::future_status::ready;
      });
    }
    done.get();
  }

private:
  [[noreturn]] void serve() {
    inside_run = true;
    for (;;) {
      std::unique_lock lock(mutex_);
      posted_.wait(lock, [this] { return task_.valid(); });
      auto task = std::exchange(task_, {});
      lock.unlock();
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::packaged_task<void()> task_;
};

class Runtime {
public:
  /// Never destroyed: other threads may still call while the process exits.
  static Runtime& instance() {
    static auto* const runtime = new Runtime;
    return *runtime;
  }

  [[nodiscard]] bool forked() const { return getpid() != process_; }

  void run(const std::function<void()>& work, Watch* watch = nullptr) {
    std::unique_lock lock(turn_, std::defer_lock);
    if (watch != nullptr) {
      poll_until(*watch,
                 [&](std::chrono::milliseconds patience) { return lock.try_lock_for(patience); });
    } else {
      lock.lock();
    }
    perform(work, watch);
    release_pending(false);
  }

  /// A thread that waited here might hold what the other caller's watch needs, as Python's GIL is.
  void release(std::function<void()> release) {
    if (inside_run && !inside_poll && !Task::any_pending()) {
      if (!ended_) {
        free({std::move(release)});
      }
      return;
    }
    {
      const std::scoped_lock lock(pending_mutex_);
      pending_.push_back(std::move(release));
    }
    if (inside_run || inside_poll) {
      return;
    }
    if (const std::unique_lock lock(turn_, std::try_to_lock); lock) {
      release_pending(false);
    }
  }

  /// To free a GPU's memory waits for all of its work. So unless it is `urgent`, that is put off
  /// while there are tasks, and not too much has been put off.
  void release_pending(bool urgent) {
    constexpr std::size_t most_put_off = 256;
    std::unique_lock lock(pending_mutex_);
    if (pending_.empty() || ended_) {
      return;
    }
    urgent = urgent || pending_.size() > most_put_off;
    lock.unlock();
    const auto work = [&] {
      if (urgent || !Task::any_pending()) {
        std::unique_lock taking(pending_mutex_);
        const auto releases = std::exchange(pending_, {});
        taking.unlock();
        free(releases);
      }
    };
    if (inside_run) {
      work();
    } else {
      perform(work, nullptr);
    }
  }

private:
  void perform(const std::function<void()>& work, Watch* watch) {
    if (thread_ != nullptr) {
      thread_->run(work, watch);
      return;
    }
    const Override inside(inside_run, true);
    const vendor::Visit visit(device_);
    work();
  }

  static void free(const std::vector<std::function<void()>>& releases) {
    if (on_gpu) {
      Kokkos::fence();
    }
    std::ranges::for_each(releases, [](const auto& each) { each(); });
  }

  Runtime() {
    if (Kokkos::is_initialized()) {
      device_ = vendor::ordinal(Space());
      return;
    }
    if (!on_gpu) {
      thread_ = new KokkosThread;
    }
    run([this] {
      with_local_rank(start_kokkos);
      device_ = vendor::ordinal(Space());
    });
    std::atexit([] { instance().end(); });
  }

  void end() {
    if (forked()) {
      return;
    }
    turn_.lock(); // Waits for the call in progress, and keeps other threads out for good.
    perform(
        [this] {
          Task::call_off({});
          release_pending(true);
          Kokkos::finalize();
          ended_ = true;
        },
        nullptr);
  }

  pid_t process_ = getpid();
  std::optional<int> device_; ///< It is known once Kokkos has started.
  std::recursive_timed_mutex turn_;
  bool ended_ = false;
  std::mutex pending_mutex_;
  std::vector<std::function<void()>> pending_;
  KokkosThread* thread_ = nullptr;
};

} // namespace

void run(const std::function<void()>& work, Watch* watch) {
  if (inside_poll) {
    throw std::runtime_error("exabragg cannot be used by a signal handler or a watcher while its "
                             "thread is rendering: do that once the rendering has returned");
  }
  if (inside_run) {
    work();
    return;
  }
  Runtime& runtime = Runtime::instance();
  if (runtime.forked()) {
    throw std::runtime_error(
        "exabragg cannot render in a process that was forked after its first use: start workers "
        "with the \"spawn\" method, as in multiprocessing.get_context(\"spawn\")");
  }
  runtime.run(work, watch);
}

void poll_within_run(const std::function<void()>& poll) {
  const Override polling(inside_poll, true);
  poll();
}

void run_release(std::function<void()> release) {
  Runtime& runtime = Runtime::instance();
  if (!runtime.forked()) {
    runtime.release(std::move(release));
  }
}

void release_now() {
  run([] { Runtime::instance().release_pending(true); });
}

void fence() {
  run([] { current_space().fence(); });
}

std::string backend() { return Space::name(); }
bool is_gpu() { return on_gpu; }
int ordinal() {
  return compute([] { return vendor::ordinal(Space()); });
}
std::string name() {
  return compute([] { return vendor::name(Space()); });
}
int concurrency() { return compute(device_concurrency); }

} // namespace exabragg::device
