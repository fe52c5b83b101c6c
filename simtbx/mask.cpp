#include "simtbx/mask.hpp"

#include "simtbx/device/kokkos.hpp"
#include "simtbx/device/runtime.hpp"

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
  const auto slots = static_cast<std::int64_t>(values.size());
  return device::compute([&] {
    return masks_.filled(slots, ValueType::int32, [&](const device::Memory& memory) {
      const auto mask = memory.as<std::int32_t>();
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
    });
  });
}

} // namespace exabragg
