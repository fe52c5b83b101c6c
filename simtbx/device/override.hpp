// Gives a variable a value until the end of a scope.
#pragma once

#include <utility>

namespace exabragg::device {

template <class T> class Override {
public:
  Override(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  ~Override() { variable_ = before_; }
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;

private:
  T& variable_;
  T before_;
};

} // namespace exabragg::device
