// Kokkos's lifetime and threading. Kokkos starts on first use and ends at process exit, unless the
// program started it itself. It is not safe to call from two threads, so all calls go through
// run().
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace exabragg::device {

/// Keeps the caller of run() in touch while it waits for its turn, or for a CPU's kernels. Both
/// members are called on its own thread.
class Watch {
public:
  /// Called about ten times a second. It may throw, but may not call run().
  virtual void poll() = 0;
  /// Once poll() has thrown, this is called until the work has ended. Then run() throws likewise.
  virtual void stop() = 0;

protected:
  ~Watch() = default;
};

/// Calls `work` where it may use Kokkos, one caller at a time, and passes on what it throws.
/// Calls may nest, and leave the thread's current GPU as it was.
/// Throws in a child that was forked after Kokkos started.
void run(const std::function<void()>& work, Watch* watch = nullptr);

/// What `make` gives within run().
template <class Make> auto compute(const Make& make, Watch* watch = nullptr) {
  std::optional<decltype(make())> made;
  run([&] { made.emplace(make()); }, watch);
  return std::move(*made); // NOLINT(bugprone-unchecked-optional-access): run() calls it, or throws.
}

/// Calls `poll` on a GPU caller's own thread, within run(), under the rules of Watch::poll().
void poll_within_run(const std::function<void()>& poll);

/// Calls `release`, which frees a View. It waits neither for another caller nor for a Task, but
/// leaves `release` until they are done. In a forked child, and once Kokkos has ended at exit, it
/// does nothing: the memory goes with the process.
void run_release(std::function<void()> release);
/// Waits for the device, and calls what run_release() has put off.
void release_now();

/// Waits for the work on the Stream in use.
void fence();

/// The name of Kokkos's execution space, such as "OpenMP".
std::string backend();
/// Whether kernels run on a GPU, whose memory the host cannot read.
bool is_gpu();
/// The number by which DLPack knows the GPU, or 0.
int ordinal();
/// The GPU's name, or "CPU".
std::string name();
/// How many threads run at once.
int concurrency();

} // namespace exabragg::device
