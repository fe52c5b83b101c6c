#include "simtbx/device/runtime.hpp"

#include "simtbx/device/kokkos.hpp"

#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <future>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

namespace exabragg::device {
namespace {

thread_local bool inside_run = false;

/// A thread that does one task at a time for others. Kokkos 3's OpenMP backend serves only the
/// thread that started it, and OpenMP would start a new team for every calling thread.
class KokkosThread {
public:
  KokkosThread() {
    std::thread([this] { serve(); }).detach();
  }

  void run(const std::function<void()>& work) {
    std::packaged_task<void()> task(std::cref(work));
    std::future<void> done = task.get_future();
    {
      const std::scoped_lock lock(mutex_);
      task_ = std::move(task);
    }
    posted_.notify_one();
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

  void run(const std::function<void()>& work) {
    const std::scoped_lock lock(turn_);
    if (thread_ != nullptr) {
      thread_->run(work);
      return;
    }
    struct Inside {
      Inside() { inside_run = true; }
      ~Inside() { inside_run = false; }
    } const inside;
    work();
  }

  bool exiting = false;

private:
  Runtime() {
    if (Kokkos::is_initialized()) {
      return;
    }
    if (!on_gpu) {
      thread_ = new KokkosThread;
    }
    run(start_kokkos);
    std::atexit([] { instance().end(); });
  }

  void end() {
    if (forked()) {
      return;
    }
    turn_.lock(); // Waits for the call in progress, and keeps other threads out for good.
    exiting = true;
    run([] { Kokkos::finalize(); });
  }

  pid_t process_ = getpid();
  std::recursive_mutex turn_;
  KokkosThread* thread_ = nullptr;
};

} // namespace

void run(const std::function<void()>& work) {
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
  runtime.run(work);
}

void run_release(const std::function<void()>& release) {
  Runtime& runtime = Runtime::instance();
  if (!runtime.forked()) {
    run([&] {
      if (!runtime.exiting) {
        release();
      }
    });
  }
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
