// How wrong input is refused. A message gives the key, the value and the remedy.
#pragma once

#include "simtbx/model/limits.hpp"
#include "simtbx/model/linear.hpp"

#include <sstream>
#include <stdexcept>
#include <string_view>

namespace exabragg {

/// The caller's input is wrong; nothing was changed.
class __attribute__((visibility("default"))) InputError : public std::invalid_argument {
public:
  using std::invalid_argument::invalid_argument;
};

template <class T> std::ostream& operator<<(std::ostream& out, const Vector<T>& v) {
  return out << '[' << v.x << ", " << v.y << ", " << v.z << ']';
}

namespace detail {

template <class... Parts> std::string worded(const Parts&... parts) {
  std::ostringstream message;
  message.precision(10);
  (message << ... << parts);
  return message.str();
}

template <class... Parts> [[noreturn]] void refuse(const Parts&... parts) {
  throw InputError(worded(parts...));
}

/// Refuses a value outside [low, high], and NaN.
void require_within(std::string_view key, double value, double low, double high);
void require_within(std::string_view key, Vec3 value, double low, double high);
template <class T> void require_within(std::string_view key, T value, limits::Range range) {
  require_within(key, value, range.low, range.high);
}
/// Refuses a vector that cannot be normalised.
void require_direction(std::string_view key, Vec3 value);
/// Refuses a list whose length is outside [least, most].
void require_count(std::string_view key, std::size_t count, std::size_t least, std::size_t most);

} // namespace detail
} // namespace exabragg
