// exabragg._native._io: the HDF5 writers. It does not link Kokkos.
#include "python/bindings/casters.hpp"
#include "python/bindings/gil.hpp"
#include "python/bindings/text.hpp"
#include "simtbx/io/bitshuffle.hpp"
#include "simtbx/io/description.hpp"
#include "simtbx/io/frames.hpp"

#include <pybind11/native_enum.h>
#include <pybind11/stl/filesystem.h>

#include <system_error>

namespace py = pybind11;
using namespace py::literals;

namespace exabragg::python {
namespace {

using namespace io;
using Path = std::filesystem::path;
void raise_os_error(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const std::system_error& error) {
    const int code = error.code().value();
    py::set_error(
        PyExc_OSError,
        py::make_tuple(code, decoded(code == EIO ? error.what() : error.code().message())));
  }
}

Array<std::uint8_t> bitshuffled(const Array<std::uint8_t>& frame, std::size_t bytes_per_pixel) {
  const auto bytes = records<std::byte>(frame);
  const std::size_t room = bitshuffle_room(bytes.size(), bytes_per_pixel);
  Array<std::uint8_t> chunk(static_cast<py::ssize_t>(room));
  const auto whole = std::as_writable_bytes(std::span(chunk.mutable_data(), room));
  py::ssize_t size = 0;
  {
    const ReleasedGil released;
    size = std::ssize(bitshuffle(bytes, bytes_per_pixel, whole));
  }
  return Array<std::uint8_t>(size, chunk.data(), chunk);
}

void bind_frames(py::module_& module) {
  py::native_enum<PixelType>(module, "PixelType", "enum.Enum", "Named as NumPy's types are.")
      .value("int32", PixelType::int32)
      .value("float32", PixelType::float32)
      .value("float64", PixelType::float64)
      .finalize();
  py::native_enum<Compression>(module, "Compression", "enum.Enum", "A chunk's filters.")
      .value("none", Compression::none)
      .value("bitshuffle", Compression::bitshuffle)
      .value("gzip", Compression::gzip)
      .finalize();
  module.attr("MOST_FRAME_BYTES") = most_frame_bytes;
  module.def("frame_shape", &frame_shape, "detector"_a, "The shape in which an image is stored.");
  module.def("bitshuffle", &bitshuffled, "frame"_a, "bytes_per_pixel"_a,
             "Compress a frame's bytes into a chunk.");
  py::class_<FrameWriter>(module, "FrameWriter", "Writes a new file frame by frame.")
      .def(py::init<Path, std::vector<std::int64_t>, PixelType, Compression>(), "path"_a, "shape"_a,
           "type"_a, "compression"_a)
      .def(
          "append",
          [](FrameWriter& writer, const Array<std::uint8_t>& chunk, const Beam& beam) {
            const auto bytes = records<std::byte>(chunk);
            const ReleasedGil released;
            writer.append(bytes, beam);
          },
          "chunk"_a, "beam"_a, "Add a frame that is already compressed.")
      .def("close", &FrameWriter::close, WithoutGil(), "Complete the file.");
  py::class_<FrameSource>(module, "FrameSource", "Some frames of a file, for a master.")
      .def(py::init<Path, std::int64_t, std::int64_t>(), "path"_a, "begin"_a, "end"_a);
  module.def(
      "write_master",
      [](const Path& path, const std::vector<FrameSource>& sources) {
        write_master(path, sources);
      },
      "path"_a, "sources"_a, WithoutGil(), "Write virtual datasets over the sources' frames.");
}

void bind_description(py::module_& module) {
  py::class_<Readout>(module, "Readout", "How pixel values are to be understood.")
      .def(py::init<std::optional<std::int64_t>, std::optional<std::int64_t>, double>(),
           "lowest"_a = py::none(), "saturation"_a = py::none(), "gain"_a = 1.0);
  py::class_<Description>(module, "Description", "What a file says about its frames.")
      .def(py::init<Vec3, std::string, Readout, std::optional<Scan>, std::string,
                    std::map<std::string, std::string>, double>(),
           "beam_direction"_a, "sensor_material"_a, "readout"_a, "sweep"_a, "time"_a,
           "provenance"_a, "air_attenuation_per_mm"_a);
  module.def("laboratory_to_nexus", &laboratory_to_nexus, "beam_direction"_a);
  module.def("describe_images", &describe_images, "path"_a, "detector"_a, "description"_a,
             WithoutGil(), "Complete a file of full images as NXmx.");
  module.def(
      "describe_whitelist",
      [](const Path& path, const Detector& detector, const Description& description,
         const Array<std::int64_t>& pixels) {
        const auto indices = records<std::int64_t>(pixels);
        const ReleasedGil released;
        describe_whitelist(path, detector, description, indices);
      },
      "path"_a, "detector"_a, "description"_a, "pixels"_a, "Complete a file of listed pixels.");
}

} // namespace
} // namespace exabragg::python

PYBIND11_MODULE(_io, module) {
  module.doc() = "The HDF5 writers of exabragg. Use them from one thread at a time.";
  py::module_::import("exabragg._native._model");
  py::register_local_exception_translator(exabragg::python::raise_os_error);
  exabragg::python::bind_frames(module);
  exabragg::python::bind_description(module);
}
