#include "python/bindings/dlpack.hpp"

#include "python/bindings/gil.hpp"
#include "simtbx/device/runtime.hpp"

#include <dlpack/dlpack.h>

namespace exabragg::python {
namespace {

struct Loan {
  Result result;
  std::vector<std::int64_t> shape;
  DLManagedTensor
      tensor{}; // NOLINT(bugprone-invalid-enum-default-initialization): it is set later.
};

/// A consumer renames the capsule, and calls the deleter itself.
void end_if_unused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor") != 0) {
    auto* tensor = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
    tensor->deleter(tensor);
  }
}

} // namespace

std::pair<int, int> dlpack_device() {
  const ReleasedGil released;
  return {EXABRAGG_DLPACK_DEVICE, device::is_gpu() ? device::ordinal() : 0};
}

pybind11::capsule to_dlpack(const Result& result, std::vector<std::int64_t> shape) {
  const auto [type, number] = dlpack_device();
  void* data = nullptr;
  {
    const ReleasedGil released;
    data = result.on_device<std::byte>().data();
  }
  auto* loan = new Loan{result, std::move(shape)};
  const DLDataTypeCode code = result.type() == ValueType::int32 ? kDLInt : kDLFloat;
  loan->tensor = {
      .dl_tensor = {.data = data,
                    .device = {static_cast<DLDeviceType>(type), number},
                    .ndim = static_cast<int>(loan->shape.size()),
                    .dtype = {static_cast<std::uint8_t>(code),
                              static_cast<std::uint8_t>(8 * size_of(result.type())), 1},
                    .shape = loan->shape.data(),
                    .strides = nullptr, // The values are in row-major order.
                    .byte_offset = 0},
      .manager_ctx = loan,
      .deleter = [](DLManagedTensor* tensor) { delete static_cast<Loan*>(tensor->manager_ctx); }};
  return pybind11::capsule(&loan->tensor, "dltensor", end_if_unused);
}

} // namespace exabragg::python
