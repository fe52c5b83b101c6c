// One simulator's stream, and the results that are being filled on it.
#pragma once

#include "simtbx/device/staging_buffer.hpp"
#include "simtbx/result.hpp"

namespace exabragg {

/// It may be called from several threads, which take turns.
class RenderQueue {
public:
  struct Shape {
    std::int64_t slots;
    ValueType type;
    std::size_t rows = 1;
  };

  /// What the work on one result may use.
  struct Target {
    const device::Memory& values;
    device::StagingBuffer& staging;
    device::Monitor& monitor;
  };

  /// The result that fill(target) queues the work for. If a GPU has several results in hand, this
  /// first waits for one. `watcher` is told of that wait, or of a CPU's work. `prepare` may queue
  /// work before the clock starts.
  Result queue(Shape shape, const Watcher& watcher, const std::function<void(const Target&)>& fill,
               const std::function<void(device::StagingBuffer&)>& prepare = {});

  /// A result that fill(from, to) makes from the values of another one of this queue.
  Result
  derive(const Result& source, Shape shape,
         const std::function<void(const device::Memory& from, const device::Memory& to)>& fill);

private:
  struct Place {
    device::StagingBuffer staging;
    std::shared_ptr<device::Rendering> rendering; ///< The last that used the buffer.
  };

  /// A place whose work has ended, or null if there is none and no room for more.
  Place* free_place();

  device::Stream stream_;
  ResultPool results_;
  std::vector<Place> places_; ///< The last has been used most recently.
};

} // namespace exabragg
