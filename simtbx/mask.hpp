// Marks the values of a result that reach a threshold, where they lie.
#pragma once

#include "simtbx/result.hpp"

namespace exabragg {

/// It may be called from several threads, which take turns.
class Masker {
public:
  explicit Masker(double threshold) : threshold_(threshold) {}

  /// int32: 1 for each value that is at least the threshold, and 0 for the rest.
  Result mask(const Result& values);

private:
  double threshold_;
  ResultPool masks_;
};

} // namespace exabragg
