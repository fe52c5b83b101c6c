// The discrete method's numbers of samples, and its use in place of the continuous one.
#pragma once

#include "simtbx/model/error.hpp"
#include "simtbx/model/shot.hpp"

#include <string>

namespace exabragg::detail {

enum class Picking : std::uint8_t {
  usual,
  strict ///< Also refuses counts that would do, but are fewer than those aimed for.
};

/// Gives a valid shot the sub-pixels, scan steps and layers that it leaves open. Throws InputError.
void pick_counts(Shot& shot, const Detector& detector, const StructureFactors* amplitudes,
                 Picking picking);

/// `cause` is what beyond_the_bound() gave.
inline std::string off_the_bound(const std::string& cause) {
  return "the continuous method may be over 1 % off, because " + cause;
}

/// What `sample` gives. If that refuses the shot, the refusal says why neither method will do.
template <class Sample> auto fall_back(const std::string& cause, const Sample& sample) {
  try {
    return sample();
  } catch (const InputError& error) {
    refuse(off_the_bound(cause), ": give sampling.method = \"continuous\" to accept that. The ",
           "discrete method cannot take its place, since ", error.what());
  }
}

} // namespace exabragg::detail
