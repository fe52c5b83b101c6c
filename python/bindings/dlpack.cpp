#include "python/bindings/dlpack.hpp"

#include "python/bindings/gil.hpp"
#include "simtbx/device/runtime.hpp"

#include <dlpack/dlpack.h>

namespace exabragg::python {
namespace {

struct Loan {
  Result result;
  std::vector<std::int64_t> shape;
  pybind11::handle ending; ///< It has a reference of its own, or is null.
  DLManagedTensor
      tensor{}; // NOLINT(bugprone-invalid-enum-default-initialization): it is set later.
};

/// Any thread may call this, with or without the GIL.
void end_loan(DLManagedTensor* tensor) {
  const std::unique_ptr<Loan> loan(static_cast<Loan*>(tensor->manager_ctx));
  if (loan->ending && Py_IsInitialized() != 0) {
    const pybind11::gil_scoped_acquire held;
    const pybind11::error_scope passing; // The tensor may be dropped by an exception.
    try {
      pybind11::reinterpret_steal<pybind11::object>(loan->ending)();
    } catch (pybind11::error_already_set& error) {
      error.discard_as_unraisable("waiting for the borrower of a result");
    }
  }
}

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

pybind11::capsule to_dlpack(const Result& result, std::vector<std::int64_t> shape,
                            const pybind11::object& ending) {
  const auto [type, number] = dlpack_device();
  void* data = nullptr;
  {
    const ReleasedGil released;
    data = result.on_device<std::byte>().data();
  }
  auto* loan =
      new Loan{result, std::move(shape), ending.is_none() ? pybind11::handle() : ending.inc_ref()};
  const DLDataTypeCode code = result.type() == ValueType::int32 ? kDLInt : kDLFloat;
  loan->tensor = {.dl_tensor = {.data = data,
                                .device = {static_cast<DLDeviceType>(type), number},
                                .ndim = static_cast<int>(loan->shape.size()),
                                .dtype = {static_cast<std::uint8_t>(code),
                                          static_cast<std::uint8_t>(8 * size_of(result.type())), 1},
                                .shape = loan->shape.data(),
                                .strides = nullptr, // The values are in row-major order.
                                .byte_offset = 0},
                  .manager_ctx = loan,
                  .deleter = end_loan};
  return pybind11::capsule(&loan->tensor, "dltensor", end_if_unused);
}

} // namespace exabragg::python
