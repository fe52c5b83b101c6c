// exabragg._native._model: the validated host values. It does not link Kokkos, so it imports on a
// login node that has no GPU driver.
#include "python/bindings/experiment.hpp"
#include "python/bindings/parameters.hpp"
#include "python/bindings/prediction.hpp"
#include "python/bindings/rays.hpp"
#include "python/bindings/text.hpp"
#include "simtbx/check/tracer.hpp"
#include "simtbx/io/description.hpp"
#include "simtbx/model/error.hpp"
#include "simtbx/model/halo_samples.hpp"
#include "simtbx/model/limits.hpp"
#include "simtbx/model/linearity.hpp"
#include "simtbx/model/shot.hpp"

namespace py = pybind11;
using namespace py::literals;

namespace exabragg::python {
namespace {

template <class Value> Value validated(Value value) {
  validate(value);
  return value;
}

void bind_constants(py::module_& module) {
  module.attr("EV_TIMES_A") = eV_times_A;
  module.attr("ELECTRON_RADIUS_SQUARED_M2") = electron_radius_squared_m2;
  module.attr("FWHM_PER_SIGMA") = fwhm_per_sigma;
  module.attr("GAUSS_WIDTH2") = gauss_width2;
  module.attr("TOPHAT_RIM") = tophat_rim;
  module.attr("USUAL_KAHN_FACTOR") = usual_kahn_factor;
  module.attr("NORMAL_REACH") = normal_reach;
  module.attr("HDF5_FORMAT_VERSION") = io::format_version;
  module.attr("MOST_IN_BATCH") = limits::batch;
  module.attr("MOST_LAYERS") = limits::layers;
  module.attr("MOST_ORIENTATIONS") = limits::orientations;
  module.attr("MOST_OVERSAMPLE") = limits::oversample;
  module.attr("LARGEST_MILLER_INDEX") = limits::miller_index;
  const auto ends = [](limits::Range range) { return py::make_tuple(range.low, range.high); };
  module.attr("B_FACTOR_RANGE_A2") = ends(limits::b_factor_A2);
  module.attr("CELL_EDGE_RANGE_A") = ends(limits::cell_edge_A);
  module.attr("FLUENCE_RANGE_PER_M2") = ends(limits::fluence_per_m2);
  module.attr("WAVELENGTH_RANGE_A") = ends(limits::wavelength_A);
}

void bind_detector(py::module_& module) {
  py::class_<Detector>(module, "Detector", "Panels, their sensor and their masked boxes.")
      .def(
          "require_pixels",
          [](const Detector& detector, const Array<std::int64_t>& pixels) {
            detector.require_pixels(records<std::int64_t>(pixels));
          },
          "pixels"_a, "Refuse flat indices that the detector does not have.");
}

void bind_crystal(py::module_& module) {
  py::class_<DomainSize>(module, "DomainSize", "A domain's lengths along three axes.")
      .def_readonly("lengths_A", &DomainSize::lengths_A);
  py::class_<Crystal>(module, "Crystal", "One lattice.")
      .def_readonly("cells", &Crystal::cells)
      .def_readonly("domain_size", &Crystal::domain_size)
      .def_readonly("scale", &Crystal::scale)
      .def_property_readonly(
          "mosaic_rotations",
          [](const Crystal& crystal) { return array_of(crystal.mosaic_rotations); })
      .def("cell_count", &Crystal::cell_count, "The number of cells in a domain.");
}

void bind_structure_factors(py::module_& module) {
  py::class_<Dispersion>(module, "Dispersion", "f' + i f'' of one group of sites, by energy.")
      .def(py::init([](std::string name, const Array<double>& energies,
                       const Array<std::complex<double>>& values) {
             return validated(Dispersion{std::move(name), copy_records<double>(energies),
                                         copy_records<std::complex<double>>(values)});
           }),
           "name"_a, "energies_eV"_a, "values"_a);
  py::class_<StructureFactors, std::shared_ptr<StructureFactors>>(module, "StructureFactors",
                                                                  "Amplitudes by Miller index.")
      .def_static(
          "from_tables",
          [](const Array<int>& indices, const Array<double>& amplitudes) {
            return StructureFactors(records<Miller>(indices), records<double>(amplitudes),
                                    static_cast<std::size_t>(amplitudes.shape(1)));
          },
          "indices"_a, "amplitudes"_a, "From |F| as [reflection, table].")
      .def_static(
          "from_parts",
          [](const Array<int>& indices, const Array<std::complex<float>>& parts,
             std::vector<Dispersion> groups) {
            return StructureFactors(records<Miller>(indices), records<std::complex<float>>(parts),
                                    std::move(groups));
          },
          "indices"_a, "parts"_a, "groups"_a, "From F0 and each group's G as [reflection, part].")
      .def("size_bytes", &StructureFactors::size_bytes, "The memory of one copy.");
}

void bind_shot(py::module_& module) {
  py::class_<Noise>(module, "Noise", "The steps from photons to counts.")
      .def(
          "flaws_of",
          [](const Noise& noise, const Detector& detector) {
            const std::vector<Flaw> flaws = flaws_of(detector, noise.flaws);
            Array<float> efficiencies(std::ssize(flaws));
            Array<bool> hot(std::ssize(flaws));
            std::ranges::transform(flaws, efficiencies.mutable_data(), [&](Flaw flaw) {
              return efficiency_of(flaw, noise.correlated_calibration);
            });
            std::ranges::transform(flaws, hot.mutable_data(),
                                   [](Flaw flaw) { return is_hot(flaw); });
            return std::pair(efficiencies, hot);
          },
          "detector"_a, "Each pixel's efficiency, and whether it is hot.");
  py::class_<Beam>(module, "Beam", "A list of sources.")
      .def_property_readonly("wavelengths_A",
                             [](const Beam& beam) { return array_of(beam.wavelengths_A); })
      .def_property_readonly("weights", [](const Beam& beam) { return array_of(beam.weights); })
      .def_property_readonly("directions",
                             [](const Beam& beam) { return array_of(beam.directions); });
  const py::class_<Scan> scan(module, "Scan");
  py::class_<Shot>(module, "Shot", "Everything that may change from one image to the next.")
      .def_readwrite("beam", &Shot::beam)
      .def("beyond_the_bound", &beyond_the_bound, "detector"_a, "amplitudes"_a,
           "Why the continuous method may miss its bound, or None.")
      .def(
          "halo_counts",
          [](const Shot& shot, std::size_t lattice, const Detector& detector,
             const StructureFactors& amplitudes) {
            const auto [oversample, layers, orientations, rays, channels] =
                detail::halo_counts(shot, shot.lattices.at(lattice), detector, amplitudes);
            return std::tuple(oversample, layers, orientations, rays, channels);
          },
          "lattice"_a, "detector"_a, "amplitudes"_a,
          "The oversample, layers, orientations, rays and channels beside integrated spots.")
      .def("validate",
           py::overload_cast<const Shot&, const Detector&, const StructureFactors*>(&validate),
           "detector"_a, "amplitudes"_a, "Check each part, and that the parts fit together.");
}

Array<double> rotations(const Array<double>& all_axes, const Array<double>& all_angles) {
  const auto axes = records<Vec3>(all_axes);
  const auto angles = records<double>(all_angles);
  const std::size_t count = axes.size() == 1 ? angles.size() : axes.size();
  if (angles.size() != 1) {
    detail::require_count("the angles", angles.size(), count, count);
  }
  Array<double> matrices({count, std::size_t{3}, std::size_t{3}});
  auto* turns = reinterpret_cast<Mat3*>(matrices.mutable_data());
  for (std::size_t i = 0; i < count; ++i) {
    turns[i] = rotation(axes[i % axes.size()], angles[i % angles.size()]);
  }
  return matrices;
}

void raise_input_error(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const InputError& error) {
    py::set_error(py::module_::import("exabragg._native._model").attr("InputError"),
                  decoded(error.what()));
  }
}

} // namespace
} // namespace exabragg::python

PYBIND11_MODULE(_model, module) {
  using namespace exabragg;
  module.doc() = "The validated host values of exabragg.";
  const py::exception<InputError> error(module, "InputError", PyExc_ValueError);
  py::register_exception_translator(python::raise_input_error);
  error.attr("__module__") = "exabragg";
  error.doc() = "Wrong input. The message names the key, the value and the remedy.";
  module.def(
      "require_memory",
      [](const py::str& what, double bytes) {
        limits::require_memory(python::encoded(what), bytes, limits::host_memory_bytes());
      },
      "what"_a, "size_bytes"_a, "Refuse a size beyond the host's memory.");
  module.def("rotations", python::rotations, "axes"_a, "angles"_a,
             "The turns about unit axes, by radians. One axis or one angle serves for all.");
  python::bind_constants(module);
  python::bind_detector(module);
  python::bind_crystal(module);
  python::bind_structure_factors(module);
  python::bind_shot(module);
  python::bind_experiment(module);
  python::bind_series(module);
  python::bind_prediction(module);
  python::bind_rays(module);
  module.def(
      "trace_photons",
      [](const Detector& detector, const Shot& shot, std::array<int, 3> index, int count) {
        return detail::trace_photons(detector, shot, {index[0], index[1], index[2]}, count);
      },
      "detector"_a, "shot"_a, "index"_a, "count"_a, py::call_guard<py::gil_scoped_release>(),
      "One reflection's image, photon by photon.");
}
