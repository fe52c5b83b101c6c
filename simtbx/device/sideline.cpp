#include "simtbx/device/sideline.hpp"

#include "simtbx/device/kokkos.hpp"

#include <atomic>
#include <memory>

namespace exabragg::device {
namespace {

template <class MemorySpace> using Word = Kokkos::View<std::int64_t, MemorySpace>;
using DeviceWord = Word<Space::memory_space>;

struct Sideline {
  Space space = second_instance();
  Word<StagingSpace> carried{"exabragg::sideline"};
};

/// Kokkos frees this as it ends.
Sideline& sideline() {
  static Sideline* const made = [] {
    auto line = std::make_unique<Sideline>();
    Kokkos::push_finalize_hook([owned = line.get()] { delete owned; });
    return line.release();
  }();
  return *made;
}

} // namespace

void open_sideline() {
  if (on_gpu) {
    sideline();
  }
}

std::int64_t peek(std::int64_t* word) {
  if (!on_gpu) {
    return std::atomic_ref(*word).load(std::memory_order_relaxed);
  }
  const Sideline& line = sideline();
  Kokkos::deep_copy(line.space, line.carried, DeviceWord(word));
  line.space.fence();
  return line.carried();
}

void poke(std::int64_t* word, std::int64_t value) {
  if (!on_gpu) {
    std::atomic_ref(*word).store(value, std::memory_order_relaxed);
    return;
  }
  const Sideline& line = sideline();
  line.carried() = value;
  Kokkos::deep_copy(line.space, DeviceWord(word), line.carried);
  line.space.fence();
}

bool falls_idle(std::chrono::milliseconds patience) {
  // This spins, as a fence does.
  const Space space;
  const auto end = std::chrono::steady_clock::now() + patience;
  while (!vendor::is_idle(space)) {
    if (std::chrono::steady_clock::now() > end) {
      return false;
    }
  }
  return true;
}

} // namespace exabragg::device
