#include "simtbx/finish/images.hpp"

#include "simtbx/device/kokkos.hpp"
#include "simtbx/model/noise.hpp"

namespace exabragg::finish {
namespace {

using device::Memory;

/// Calls use(T()) for the type of the values.
template <class Use> void with_type(ValueType type, const Use& use) {
  if (type == ValueType::float32) {
    use(float{});
  } else if (type == ValueType::float64) {
    use(double{});
  } else {
    use(std::int32_t{});
  }
}

template <class T> struct Pool {
  const T* values;
  T* squares;
  Pooling pooling;

  EXABRAGG_INLINE void operator()(std::int64_t i) const {
    const PixelBox box = pooling.square(i);
    const std::int64_t slow = std::int64_t{box.panel} * pooling.height + box.slow_begin;
    const T* corner = values + slow * pooling.width + box.fast_begin;
    double sum = 0;
    double greatest = masked_count;
    for (std::int64_t row = 0; row < pooling.side; ++row) {
      for (int column = 0; column < pooling.side; ++column) {
        const auto value = static_cast<double>(corner[row * pooling.width + column]);
        sum += value > 0 ? value : 0;
        greatest = value > greatest ? value : greatest;
      }
    }
    constexpr double most = std::numeric_limits<T>::max();
    squares[i] =
        static_cast<T>(pooling.greatest || greatest < 0 ? greatest : (sum < most ? sum : +most));
  }
};

} // namespace

Result pooled(RenderQueue& queue, const Result& images, const Pooling& pooling) {
  const std::int64_t size = pooling.squares_in(static_cast<std::int64_t>(images.size()));
  const auto rows = static_cast<std::int64_t>(images.row_count());
  return queue.derive(images, {size / rows, images.type(), images.row_count()},
                      [&](const Memory& from, const Memory& to) {
                        with_type(images.type(), [&]<class T>(T) {
                          device::launch_range(
                              "exabragg::pool", size,
                              Pool<T>{from.as<T>().data(), to.as<T>().data(), pooling});
                        });
                      });
}

} // namespace exabragg::finish
