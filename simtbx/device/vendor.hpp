// What the compiler of a GPU's vendor changes. Each header in vendors/ is empty unless its compiler
// is at work, and nothing outside that folder names a vendor. None of this needs Kokkos.
//
// A vendor's header gives the namespace `vendor`, with the members that `cpu` has below. It may
// also define these macros:
//   EXABRAGG_INLINE      marks a function for both the host and the device.
//   EXABRAGG_SELDOM      does so for one that few shots need, and keeps it out of a kernel's loops.
//   EXABRAGG_GPU_CODE    is defined while code for the device is being compiled.
//   EXABRAGG_INTRINSICS  says that `vendor` has faster forms of some elementary functions and sums.
//   EXABRAGG_WARP        says that `vendor::Warp` can take the place of a Kokkos team.
#pragma once

#include "simtbx/device/bounds.hpp"
#include "simtbx/device/vendors/amd.hpp"
#include "simtbx/device/vendors/intel.hpp"
#include "simtbx/device/vendors/nvidia.hpp"
#include "simtbx/model/limits.hpp"

#include <chrono>
#include <optional>

// EXABRAGG_FLAT inlines all that a function calls. Nothing is forced inline under the sanitizers,
// whose checks would make a kernel take minutes to compile.
#ifdef __SANITIZE_ADDRESS__
#define EXABRAGG_FLAT
#define EXABRAGG_FORCED
#else
#define EXABRAGG_FLAT __attribute__((flatten))
#define EXABRAGG_FORCED __attribute__((always_inline))
#endif

#ifndef EXABRAGG_INLINE
#define EXABRAGG_INLINE inline EXABRAGG_FORCED
#endif

#ifndef EXABRAGG_SELDOM
#define EXABRAGG_SELDOM EXABRAGG_INLINE
#endif

// Marks a long function that a CPU's kernels call, so that it is compiled once. A GPU's
// kernels inline it.
#ifdef EXABRAGG_HAS_VENDOR
#define EXABRAGG_CALLED EXABRAGG_INLINE
#else
#define EXABRAGG_CALLED EXABRAGG_FLAT __attribute__((noinline))
#endif

// Keeps a GPU's compiler from unrolling the loop that follows.
#ifdef EXABRAGG_GPU_CODE
#define EXABRAGG_ROLLED _Pragma("unroll 1")
#else
#define EXABRAGG_ROLLED
#endif

#ifndef EXABRAGG_HAS_VENDOR
namespace exabragg::device {
namespace cpu {

/// How many lanes a worker has, unless the build chooses another number.
inline constexpr int usual_lanes = 16;

constexpr Bounds bounds_of(Demand team) { return {static_cast<unsigned>(team.threads), 0}; }

/// The number by which DLPack knows the device of a Kokkos execution space.
int ordinal(const auto& /*space*/) { return 0; }
const char* name(const auto& /*space*/) { return "CPU"; }

/// Makes a device the calling thread's current one, if its number is given. At the end of the scope
/// the thread has the one that it had before.
class Visit {
public:
  explicit Visit(std::optional<int> /*device*/) {}
};

/// It owns an instance of the execution space, whose work waits for no other's, nor for another
/// library's.
template <class Space> struct Queue {
  Space space;
};

/// The point that the work queued on a space has come to. Any thread may ask of it.
class Event {
public:
  /// With `whole_device`, it also follows all that any library has queued there so far.
  Event(const auto& /*space*/, bool /*whole_device*/) {}

  /// Whether all of that work has ended. It throws if any of it failed.
  static bool reached() { return true; }
  /// The device's time between two events that it has reached.
  [[nodiscard]] double seconds_since(const Event& earlier) const {
    return std::chrono::duration<double>(made_ - earlier.made_).count();
  }

private:
  std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
};

/// The bytes that can still be allocated, when exabragg holds `held` of them.
double free_bytes(const auto& /*space*/, double /*held*/) { return limits::host_memory_bytes(); }

} // namespace cpu
namespace vendor = cpu;
} // namespace exabragg::device
#endif
