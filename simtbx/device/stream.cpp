#include "simtbx/device/stream.hpp"

#include "simtbx/device/kokkos.hpp"
#include "simtbx/device/override.hpp"

#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <thread>

namespace exabragg::device {
namespace {

using namespace std::chrono_literals;

/// Only the caller whose turn it is uses this.
const Space* in_use = nullptr; // NOLINT(*-avoid-non-const-global-variables)

template <class MemorySpace> using Word = Kokkos::View<std::int64_t, MemorySpace>;
using DeviceWord = Word<Space::memory_space>;

/// Other threads may still ask of events while the process exits, and the vendor's runtime ends.
class Curfew {
public:
  static Curfew& instance() {
    static auto* const curfew = new Curfew;
    return *curfew;
  }

  /// Calls `use` unless Kokkos has ended.
  template <class Use> void allow(const Use& use) {
    const std::shared_lock lock(mutex_);
    if (!begun_) {
      use();
    }
  }
  void begin() {
    const std::scoped_lock lock(mutex_);
    begun_ = true;
  }

private:
  std::shared_mutex mutex_;
  bool begun_ = false;
};

} // namespace

struct Stream::Instance : vendor::Queue<Space> {};

struct CommonStreams {
  Stream usual; ///< It takes the work for which no Stream is in use.
  Stream sideline;
  Word<StagingSpace> carried{"exabragg::sideline"};

  /// Kokkos frees them as it ends. Call within run().
  static CommonStreams& instance() {
    static CommonStreams* const made = [] {
      auto streams = std::make_unique<CommonStreams>();
      Kokkos::push_finalize_hook([owned = streams.get()] {
        delete owned;
        Curfew::instance().begin();
      });
      return streams.release();
    }();
    return *made;
  }

  [[nodiscard]] const Space& usual_space() const { return usual.instance_->space; }
};

Space current_space() {
  return in_use == nullptr ? CommonStreams::instance().usual_space() : *in_use;
}

Stream::Stream() {
  device::run([this] {
    instance_ = std::shared_ptr<const Instance>(
        new Instance, [](const Instance* owned) { run_release([owned] { delete owned; }); });
    reserve_team_scratch(instance_->space);
  });
}

void Stream::run(const std::function<void()>& work, Watch* watch) const {
  device::run(
      [&] {
        const Override<const Space*> chosen(in_use, &instance_->space);
        work();
      },
      watch);
}

const Stream& Stream::sideline() {
  return *compute([] { return &CommonStreams::instance().sideline; });
}

struct Event::Record : vendor::Event {
  using vendor::Event::Event;
};

Event::Event(Scope scope)
    : event_(new Record(current_space(), scope == Scope::device),
             [](const Record* owned) { Curfew::instance().allow([owned] { delete owned; }); }) {}

bool Event::reached() const {
  bool passed = true;
  // NOLINTNEXTLINE(*-static-accessed-through-instance): only a CPU's event has no state.
  Curfew::instance().allow([&] { passed = event_->reached(); });
  return passed;
}

void Event::wait(const std::function<void()>& meanwhile) const {
  const auto start = std::chrono::steady_clock::now();
  auto called = start;
  // A wait spins at first, as a fence does, and then leaves the core to others. Those who want to
  // be called are a program's main thread, and the rest may be many.
  const auto spinning = meanwhile ? 50ms : 1ms;
  while (!reached()) {
    const auto now = std::chrono::steady_clock::now();
    if (now - start > spinning) {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>((now - start) / 32, 1ms));
    }
    if (meanwhile && now - called > 100ms) {
      called = now;
      meanwhile();
    }
  }
}

double Event::seconds_since(const Event& earlier) const {
  double seconds = 0;
  Curfew::instance().allow([&] { seconds = event_->seconds_since(*earlier.event_); });
  return seconds;
}

std::int64_t peek(std::int64_t* word) {
  if (!on_gpu) {
    return std::atomic_ref(*word).load(std::memory_order_relaxed);
  }
  const CommonStreams& line = CommonStreams::instance();
  line.sideline.run([&] {
    Kokkos::deep_copy(current_space(), line.carried, DeviceWord(word));
    fence();
  });
  return line.carried();
}

void poke(std::int64_t* word, std::int64_t value) {
  if (!on_gpu) {
    std::atomic_ref(*word).store(value, std::memory_order_relaxed);
    return;
  }
  const CommonStreams& line = CommonStreams::instance();
  line.carried() = value;
  line.sideline.run([&] {
    Kokkos::deep_copy(current_space(), DeviceWord(word), line.carried);
    fence();
  });
}

} // namespace exabragg::device
