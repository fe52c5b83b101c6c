// One simulator's stream, and the results that are being filled on it.
#pragma once

#include "simtbx/result.hpp"

namespace exabragg::render {

/// It may be called from several threads, which take turns.
class Workshop {
public:
  struct Shape {
    std::int64_t slots;
    ValueType type;
    std::size_t rows = 1;
  };

  /// What the work on one result may use.
  struct Bench {
    const device::Memory& values;
    Cargo& cargo;
    Monitor& monitor;
  };

  /// The result that fill(bench) queues the work for. If a GPU has several results in hand, this
  /// first waits for one. `watcher` is told of that wait, or of a CPU's work. `prepare` may queue
  /// work before the clock starts.
  Result queue(Shape shape, const Watcher& watcher, const std::function<void(const Bench&)>& fill,
               const std::function<void(Cargo&)>& prepare = {});

  /// A result that fill(from, to) makes from the values of another one of this workshop.
  Result
  derive(const Result& source, Shape shape,
         const std::function<void(const device::Memory& from, const device::Memory& to)>& fill);

private:
  struct Place {
    Cargo cargo;
    std::shared_ptr<Rendering> rendering; ///< The last that used the cargo.
  };

  /// A place whose work has ended, or null if there is none and no room for more.
  Place* free_place();

  device::Stream stream_;
  ResultPool results_;
  std::vector<Place> places_; ///< The last has been used most recently.
};

} // namespace exabragg::render
