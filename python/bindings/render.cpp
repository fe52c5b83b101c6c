// exabragg._native._render: simulators and results. On a GPU build it needs the driver to import.
#include "python/bindings/casters.hpp"
#include "python/bindings/dlpack.hpp"
#include "python/bindings/fit.hpp"
#include "python/bindings/gil.hpp"
#include "python/bindings/refine.hpp"
#include "python/bindings/rendering.hpp"
#include "simtbx/finish/compressor.hpp"
#include "simtbx/finish/images.hpp"
#include "simtbx/simulator.hpp"

#include <pybind11/functional.h>

#include <variant>

namespace py = pybind11;
using namespace py::literals;

namespace exabragg::python {
namespace {

struct AnySimulator {
  std::variant<Simulator<FullDetector>, Simulator<Whitelist>> simulator;
  finish::Compressor compressor{};

  RenderQueue& render_queue() {
    return std::visit([](auto& one) -> RenderQueue& { return one.render_queue(); }, simulator);
  }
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

py::array chunk_on_host(const py::object& owner) {
  const auto& compressed = owner.cast<const Result&>();
  std::span<std::byte> chunk;
  {
    const ReleasedGil released;
    chunk = finish::chunk_of(compressed);
  }
  return {py::dtype::of<std::uint8_t>(), {chunk.size()}, {sizeof(std::byte)}, chunk.data(), owner};
}

/// It keeps Python from making a list of them.
struct Tables {
  std::vector<render::Table> all;
};

py::array_t<std::uint8_t> rows_in(const py::object& owner, std::size_t shot) {
  const auto bytes = std::as_bytes(std::span(owner.cast<const Tables&>().all.at(shot).rows));
  return py::array_t<std::uint8_t>(std::ssize(bytes),
                                   reinterpret_cast<const std::uint8_t*>(bytes.data()), owner);
}

py::array_t<std::uint8_t> rows_of(AnySimulator& any, const render::QueuedTable& table,
                                  const Watcher& watcher) {
  static_assert(sizeof(ReflectionRow) == 96, "The truth's records hold rows as they are here.");
  std::vector<ReflectionRow> rows;
  {
    const ReleasedGil released;
    rows = std::visit([&](auto& one) { return one.rows_of(table, watcher); }, any.simulator);
  }
  using Rows = decltype(rows);
  auto kept = std::make_unique<Rows>(std::move(rows));
  const py::capsule owner(kept.get(), [](void* held) { delete static_cast<Rows*>(held); });
  const std::span<const std::byte> bytes = std::as_bytes(std::span(*kept.release()));
  return py::array_t<std::uint8_t>(std::ssize(bytes),
                                   reinterpret_cast<const std::uint8_t*>(bytes.data()), owner);
}

void bind_rendering(py::module_& module) {
  py::class_<Result>(module, "Values", "Rendered values, on the device or the host.")
      .def("on_host", on_host, "A flat array that shares the host's copy and keeps it alive.")
      .def("chunk", chunk_on_host, "Likewise for the bytes that Simulator.compress made.")
      .def("wait", &Result::wait, "watcher"_a, WithoutGil(),
           "The seconds that they took, once rendered.")
      .def("called_off", &Result::called_off, "Whether their rendering was stopped.")
      .def("rows", &Result::rows, "first"_a, "count"_a, "Those of some of a batch's shots.")
      .def("copy", &Result::copy, WithoutGil(), "The same values in other memory on the device.")
      .def("dlpack", to_dlpack, "shape"_a, "ending"_a, "A DLPack capsule of the device's copy.")
      .def_static("dlpack_device", dlpack_device, "DLPack's device type and number.");
  py::class_<scene::UploadedAmplitudes>(module, "Amplitudes", "Structure factors on the device.")
      .def(py::init([](const std::shared_ptr<StructureFactors>& amplitudes) {
             const ReleasedGil released;
             return scene::UploadedAmplitudes(amplitudes);
           }),
           "amplitudes"_a);
  const py::class_<render::QueuedTable> table(module, "Table",
                                              "A table of reflections that has been queued.");
  py::class_<Tables>(module, "Tables", "The tables of reflections of several shots.")
      .def("rows", rows_in, "shot"_a, "The bytes of one shot's rows, which keep them all alive.");
  py::class_<finish::Pooling>(module, "Pooling", "A window's squares. Pairs are fast, then slow.")
      .def(py::init([](std::array<int, 2> panel, std::array<int, 2> begin,
                       std::array<int, 2> squares, int side, bool greatest) {
             return finish::Pooling{panel[0],   panel[1],   begin[0], begin[1],
                                    squares[0], squares[1], side,     greatest};
           }),
           "panel"_a, "begin"_a, "squares"_a, "side"_a, "greatest"_a);
  py::class_<AnySimulator>(module, "Simulator", "Renders the whole detector or a list of pixels.")
      .def(py::init(&make_simulator), "detector"_a, "amplitudes"_a, "pixels"_a, "exact"_a)
      .def(
          "policy_bytes",
          [](const AnySimulator& any) {
            return std::visit([](const auto& one) { return one.policy_bytes(); }, any.simulator);
          },
          "The memory of one result, with indices and sort order.")
      .def(
          "queue",
          [](AnySimulator& any, const std::vector<Shot>& shots,
             const std::vector<const scene::UploadedAmplitudes*>& amplitudes,
             const Watcher& watcher) {
            return std::visit([&](auto& one) { return one.queue(shots, amplitudes, watcher); },
                              any.simulator);
          },
          "shots"_a, "amplitudes"_a, "watcher"_a, WithoutGil(), "The values of each shot in turn.")
      .def(
          "queue_with_table",
          [](AnySimulator& any, const Shot& shot,
             const std::vector<const scene::UploadedAmplitudes*>& amplitudes,
             const Watcher& watcher) {
            return std::visit(
                [&](auto& one) {
                  auto both = one.queue_with_table(shot, amplitudes, watcher);
                  return std::pair(std::move(both.image), std::move(both.table));
                },
                any.simulator);
          },
          "shot"_a, "amplitudes"_a, "watcher"_a, WithoutGil(),
          "The values of one shot, and its table of reflections.")
      .def("rows_of", rows_of, "table"_a, "watcher"_a, "The bytes of its own table's rows.")
      .def(
          "tables_of",
          [](AnySimulator& any, const std::vector<Shot>& shots,
             const std::vector<const scene::UploadedAmplitudes*>& amplitudes,
             const Watcher& watcher) {
            return Tables{
                std::visit([&](auto& one) { return one.tables_of(shots, amplitudes, watcher); },
                           any.simulator)};
          },
          "shots"_a, "amplitudes"_a, "watcher"_a, WithoutGil(), "Each shot's table of reflections.")
      .def(
          "owners",
          [](AnySimulator& any, const Tables& tables, const Result& masks,
             const std::optional<finish::Pooling>& window, const Watcher& watcher) {
            return std::visit(
                [&](auto& one) { return one.owners(tables.all, masks, window, watcher); },
                any.simulator);
          },
          "tables"_a, "masks"_a, "window"_a, "watcher"_a, WithoutGil(),
          "The row that gives each of the masks' pixels, or each square, the most photons.")
      .def(
          "pool",
          [](AnySimulator& any, const Result& values, const finish::Pooling& window) {
            return finish::pooled(any.render_queue(), values, window);
          },
          "values"_a, "window"_a, WithoutGil(), "A window of its own images, pooled.")
      .def(
          "compress",
          [](AnySimulator& any, const Result& frame) {
            return any.compressor.compress(any.render_queue(), frame);
          },
          "frame"_a, WithoutGil(), "One of its own frames as a chunk of bitshuffle and LZ4.")
      .def(
          "count",
          [](AnySimulator& any, const Array<double>& photons, const Noise& noise,
             std::int64_t number) {
            const auto values = records<double>(photons);
            const ReleasedGil released;
            return std::visit([&](auto& one) { return one.count(values, noise, number); },
                              any.simulator);
          },
          "photons"_a, "noise"_a, "number"_a, "The counts for given photons.");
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
