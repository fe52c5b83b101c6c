// exabragg._native._render: simulators and results. On a GPU build it needs the driver to import.
#include "python/bindings/casters.hpp"
#include "python/bindings/dlpack.hpp"
#include "python/bindings/fit.hpp"
#include "python/bindings/gil.hpp"
#include "python/bindings/refine.hpp"
#include "python/bindings/rendering.hpp"
#include "simtbx/mask.hpp"
#include "simtbx/simulator.hpp"

#include <pybind11/functional.h>

#include <variant>

namespace py = pybind11;
using namespace py::literals;

namespace exabragg::python {
namespace {

struct AnySimulator {
  std::variant<Simulator<FullDetector>, Simulator<Whitelist>> simulator;
};

AnySimulator make_simulator(const Detector& detector,
                            const std::shared_ptr<StructureFactors>& amplitudes,
                            const std::optional<Array<std::int64_t>>& pixels, bool exact) {
  const Mode mode = mode_of(exact);
  const ReleasedGil released;
  if (pixels) {
    return {Simulator<Whitelist>(detector, amplitudes, mode, records<std::int64_t>(*pixels))};
  }
  return {Simulator<FullDetector>(detector, amplitudes, mode)};
}

py::dtype dtype_of(ValueType type) {
  switch (type) {
  case ValueType::float32:
    return py::dtype::of<float>();
  case ValueType::float64:
    return py::dtype::of<double>();
  default:
    return py::dtype::of<std::int32_t>();
  }
}

py::array on_host(const py::object& owner) {
  const auto& result = owner.cast<const Result&>();
  void* data = nullptr;
  {
    const ReleasedGil released;
    data = result.on_host<std::byte>().data();
  }
  return {dtype_of(result.type()), {result.size()}, {size_of(result.type())}, data, owner};
}

void bind_rendering(py::module_& module) {
  py::class_<Result>(module, "Values", "Rendered values, on the device or the host.")
      .def("on_host", on_host, "A flat array that shares the host's copy and keeps it alive.")
      .def("dlpack", to_dlpack, "shape"_a, "A DLPack capsule of the device's copy.")
      .def_static("dlpack_device", dlpack_device, "DLPack's device type and number.");
  py::class_<Masker>(module, "Masker", "Marks the values that reach a threshold.")
      .def(py::init<double>(), "threshold"_a)
      .def("mask", &Masker::mask, "values"_a, WithoutGil(), "1 or 0 for each value, as int32.");
  py::class_<AnySimulator>(module, "Simulator", "Renders the whole detector or a list of pixels.")
      .def(py::init(&make_simulator), "detector"_a, "amplitudes"_a, "pixels"_a, "exact"_a)
      .def(
          "policy_bytes",
          [](const AnySimulator& any) {
            return std::visit([](const auto& one) { return one.policy_bytes(); }, any.simulator);
          },
          "The memory of one result, with indices and sort order.")
      .def(
          "render",
          [](AnySimulator& any, const Shot& shot, const Watcher& watcher) {
            return with_seconds(
                std::visit([&](auto& one) { return one.render(shot, watcher); }, any.simulator));
          },
          "shot"_a, "watcher"_a, WithoutGil(), "The values, and the seconds that they took.")
      .def(
          "count",
          [](AnySimulator& any, const Array<double>& photons, const Noise& noise,
             std::int64_t number) {
            const auto values = records<double>(photons);
            const ReleasedGil released;
            return with_seconds(std::visit(
                [&](auto& one) { return one.count(values, noise, number); }, any.simulator));
          },
          "photons"_a, "noise"_a, "number"_a, "Like render, for given photons.");
}

} // namespace
} // namespace exabragg::python

PYBIND11_MODULE(_render, module) {
  using namespace exabragg;
  module.doc() = "The simulators of exabragg.";
  py::module_::import("exabragg._native._model");
  module.def("backend", device::backend, "The Kokkos backend's name.");
  module.def("is_gpu", device::is_gpu, "Whether kernels run on a GPU.");
  module.def("device_name", device::name, python::WithoutGil(), "The GPU's name, or CPU.");
  module.def("concurrency", device::concurrency, python::WithoutGil(), "Threads that run at once.");
  module.def("allocated_bytes", device::allocated_bytes, "The memory held on the device.");
  python::bind_rendering(module);
  python::bind_fitting(module);
  python::bind_refinement(module);
}
