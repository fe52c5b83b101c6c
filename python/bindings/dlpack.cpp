#include "python/bindings/dlpack.hpp"

#include "simtbx/device/runtime.hpp"

namespace exabragg::python {
namespace {

/// The layout of DLPack's DLManagedTensor, which its standard fixes.
struct ManagedTensor {
  void* data;
  std::int32_t device_type, device_number;
  std::int32_t dimensions;
  std::uint8_t type_code, bits;
  std::uint16_t lanes;
  std::int64_t* shape;
  std::int64_t* strides; ///< Null for row-major.
  std::uint64_t byte_offset;
  void* context;
  void (*deleter)(ManagedTensor*);
};

constexpr int host_device = 1;
constexpr int cuda_device = 2;
constexpr std::uint8_t signed_integer = 0;
constexpr std::uint8_t floating_point = 2;

struct Loan {
  Result result;
  std::vector<std::int64_t> shape;
  ManagedTensor tensor{};
};

/// A consumer renames the capsule, and calls the deleter itself.
void end_if_unused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor") != 0) {
    auto* tensor = static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
    tensor->deleter(tensor);
  }
}

} // namespace

std::pair<int, int> dlpack_device() {
  return device::is_gpu() ? std::pair(cuda_device, device::ordinal()) : std::pair(host_device, 0);
}

pybind11::capsule to_dlpack(const Result& result, std::vector<std::int64_t> shape) {
  const auto [type, number] = dlpack_device();
  void* data = result.on_device<std::byte>().data();
  auto* loan = new Loan{result, std::move(shape)};
  loan->tensor = {data,
                  type,
                  number,
                  static_cast<std::int32_t>(loan->shape.size()),
                  result.type() == ValueType::int32 ? signed_integer : floating_point,
                  static_cast<std::uint8_t>(8 * size_of(result.type())),
                  1,
                  loan->shape.data(),
                  nullptr,
                  0,
                  loan,
                  [](ManagedTensor* tensor) { delete static_cast<Loan*>(tensor->context); }};
  return pybind11::capsule(&loan->tensor, "dltensor", end_if_unused);
}

} // namespace exabragg::python
