#include "simtbx/model/experiment/warnings.hpp"

#include <atomic>
#include <cstdio>

namespace exabragg::experiment {
namespace {

void print(const std::string& message) {
  std::fputs(("exabragg: warning: " + message + "\n").c_str(), stderr);
}

std::atomic<WarningHandler> current_handler = print;

} // namespace

WarningHandler set_warning_handler(WarningHandler handler) {
  return current_handler.exchange(handler);
}

void warn(const std::string& message) { current_handler.load()(message); }

} // namespace exabragg::experiment
