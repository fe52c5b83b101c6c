// Releases the GIL for a scope. Whatever may wait for its turn on the device must do so: the thread
// whose turn it is takes the GIL now and then, to look for signals.
#pragma once

#include <pybind11/pybind11.h>

#include <unistd.h>

namespace exabragg::python {

class ReleasedGil {
public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  /// Before 3.14, an exiting Python unwinds a daemon thread that asks for the GIL, which aborts the
  /// process from within a destructor. Such a thread waits here for the exit instead.
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) {
        pause();
      }
    }
  }

private:
  PyThreadState* state_;
};

using WithoutGil = pybind11::call_guard<ReleasedGil>;

} // namespace exabragg::python
