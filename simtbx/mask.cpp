#include "simtbx/mask.hpp"

#include "simtbx/device/runtime.hpp"
#include "simtbx/device/worker.hpp"

namespace exabragg {
namespace {

template <class T> struct Compare {
  const T* values;
  std::int32_t* mask;
  double threshold;

  EXABRAGG_INLINE void operator()(std::int64_t i) const {
    mask[i] = static_cast<double>(values[i]) >= threshold ? 1 : 0;
  }
};

template <class T>
void compare(const Result& values, std::span<std::int32_t> mask, double threshold) {
  device::launch_range("exabragg::mask", std::ssize(mask),
                       Compare<T>{values.on_device<T>().data(), mask.data(), threshold});
}

} // namespace

Result Masker::mask(const Result& values) {
  return device::compute([&] {
    const auto blank = masks_.take(static_cast<std::int64_t>(values.size()), ValueType::int32);
    const auto mask = blank.values.as<std::int32_t>();
    switch (values.type()) {
    case ValueType::float32:
      compare<float>(values, mask, threshold_);
      break;
    case ValueType::float64:
      compare<double>(values, mask, threshold_);
      break;
    case ValueType::int32:
      compare<std::int32_t>(values, mask, threshold_);
      break;
    }
    device::fence();
    return blank.result;
  });
}

} // namespace exabragg
