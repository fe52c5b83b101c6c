#include "simtbx/device/runtime.hpp"

#include "simtbx/device/kokkos.hpp"

#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <future>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

namespace exabragg::device {
namespace {

thread_local bool inside_run = false;

/// Copies a rank from one environment variable to another that is not set, and says whether it did.
bool pass_on(const char* from, const char* to) {
  const char* rank = std::getenv(from);
  return rank != nullptr && *rank != '\0' && rank[std::strspn(rank, "0123456789")] == '\0' &&
         std::getenv(to) == nullptr && setenv(to, rank, 0) == 0;
}

/// Kokkos deals out a node's GPUs by local rank, but knows only some launchers' names for it.
void start_on_own_device() {
  // Kokkos reads this name before Slurm's, which a launcher within a batch job would inherit.
  pass_on("PALS_LOCAL_RANKID", "MPI_LOCALRANKID");
  pass_on("PMIX_LOCAL_RANK", "MPI_LOCALRANKID");
  // It reads this one last. Where a node's ranks are consecutive, the global rank serves as well.
  const char* const last = "PMI_LOCAL_RANK";
  const bool guessed = pass_on("PALS_RANKID", last) || pass_on("PMIX_RANK", last);
  start_kokkos();
  if (guessed) {
    unsetenv(last); // An MPI that starts later must not take it for the truth.
  }
}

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
    run(start_on_own_device);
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
