// A result as a Kokkos View of [shot, slot]. A file that includes this links exabragg::kernel.
//
// These Views own nothing and copy nothing. They are valid while the result, or a copy of it,
// lives.
#pragma once

#include "simtbx/result.hpp"

#include <Kokkos_Core.hpp>

#include <stdexcept>

namespace exabragg {

template <class T, class Space = Kokkos::DefaultExecutionSpace::memory_space>
using ResultView = Kokkos::View<T**, Kokkos::LayoutRight, Space, Kokkos::MemoryUnmanaged>;

namespace detail {

template <class Space, class T>
ResultView<T, Space> viewed(const Result& result, std::span<T> values) {
  using Value = std::remove_const_t<T>;
  const bool matches = result.type() == ValueType::float32   ? std::is_same_v<Value, float>
                       : result.type() == ValueType::float64 ? std::is_same_v<Value, double>
                                                             : std::is_same_v<Value, std::int32_t>;
  if (!matches) {
    throw std::invalid_argument(
        "the View's type is not the result's: give std::int32_t for counts, "
        "double for the exact mode, and otherwise float");
  }
  const std::size_t rows = result.row_count();
  return ResultView<T, Space>(values.data(), rows, rows == 0 ? 0 : values.size() / rows);
}

} // namespace detail

/// The values where they were rendered, as Result::on_device() lends them.
template <class T> ResultView<T> device_view(const Result& result) {
  return detail::viewed<Kokkos::DefaultExecutionSpace::memory_space>(result, result.on_device<T>());
}

/// The values on the host, as Result::on_host() gives them.
template <class T> ResultView<T, Kokkos::HostSpace> host_view(const Result& result) {
  return detail::viewed<Kokkos::HostSpace>(result, result.on_host<T>());
}

template <class T> void device_view(Result&&) = delete;
template <class T> void host_view(Result&&) = delete;

} // namespace exabragg
