// Warnings of input that is used as given, but is probably not what was meant.
#pragma once

#include <string>

namespace exabragg::experiment {

/// It may throw, which stops the call that warned.
using WarningHandler = void (*)(const std::string& message);

/// Gives the handler that it replaces. The first one prints to standard error.
WarningHandler set_warning_handler(WarningHandler handler);
void warn(const std::string& message);

} // namespace exabragg::experiment
