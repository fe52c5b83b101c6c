// Work that the host queues and then leaves. A CPU has done it by the time that it is queued.
#pragma once

#include "simtbx/device/runtime.hpp"

#include <cstdint>
#include <memory>

namespace exabragg::device {

/// An instance of the execution space. Its work runs in order, and waits for no other stream's,
/// nor for another library's. Copies share the instance.
class Stream {
public:
  Stream();

  /// Works like device::run(), and what `work` queues goes on this stream.
  void run(const std::function<void()>& work, Watch* watch = nullptr) const;

  /// The stream for copies that must not wait for kernels.
  static const Stream& sideline();

private:
  friend struct CommonStreams;
  struct Instance;
  std::shared_ptr<const Instance> instance_;
};

/// The point that the work queued so far has come to. Make it within run(). Any thread may then ask
/// of it, without a turn on the device.
class Event {
public:
  enum class Scope : std::uint8_t {
    stream, ///< The work on the Stream in use.
    device  ///< All work, other libraries' too. On SYCL it is that of the stream alone.
  };

  explicit Event(Scope scope = Scope::stream);

  /// Whether all of that work has ended. It throws if any of it failed.
  [[nodiscard]] bool reached() const;
  /// Returns once it is reached. It calls `meanwhile` about ten times a second.
  void wait(const std::function<void()>& meanwhile = {}) const;
  /// The device's time between two events that it has reached.
  [[nodiscard]] double seconds_since(const Event& earlier) const;

private:
  struct Record;
  std::shared_ptr<const Record> event_;
};

/// These read and write one word of the device's memory at once, while kernels run. Call them
/// within run(), or on a CPU from its Watch.
std::int64_t peek(std::int64_t* word);
void poke(std::int64_t* word, std::int64_t value);

} // namespace exabragg::device
