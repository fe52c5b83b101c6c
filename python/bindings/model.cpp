// exabragg._native._model: the validated host values. It does not link Kokkos, so it imports on a
// login node that has no GPU driver.
#include "python/bindings/casters.hpp"
#include "python/bindings/prediction.hpp"
#include "python/bindings/rays.hpp"
#include "python/bindings/text.hpp"
#include "simtbx/check/tracer.hpp"
#include "simtbx/io/description.hpp"
#include "simtbx/model/error.hpp"
#include "simtbx/model/limits.hpp"
#include "simtbx/model/linearity.hpp"
#include "simtbx/model/sampling.hpp"
#include "simtbx/model/seeds.hpp"
#include "simtbx/model/shot.hpp"

#include <pybind11/native_enum.h>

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
  module.attr("COARSEST_STEP") = coarsest_step;
  module.attr("HDF5_FORMAT_VERSION") = io::format_version;
  module.attr("MOST_IN_BATCH") = limits::batch;
  module.attr("MOST_LATTICES") = limits::lattices;
  module.attr("MOST_LAYERS") = limits::layers;
  module.attr("MOST_ORIENTATIONS") = limits::orientations;
  module.attr("MOST_OVERSAMPLE") = limits::oversample;
  module.attr("MOST_PICKED_OVERSAMPLE") = limits::picked_oversample;
  module.attr("MOST_PICKED_STEPS") = limits::picked_steps;
  module.attr("MOST_SOURCES") = limits::sources;
  module.attr("LARGEST_MILLER_INDEX") = limits::miller_index;
  const auto ends = [](limits::Range range) { return py::make_tuple(range.low, range.high); };
  module.attr("B_FACTOR_RANGE_A2") = ends(limits::b_factor_A2);
  module.attr("CELL_EDGE_RANGE_A") = ends(limits::cell_edge_A);
  module.attr("CELLS_RANGE") = ends(limits::cells);
  module.attr("CONTINUOUS_DIVERGENCE_RANGE_MRAD") = ends(limits::continuous_divergence_mrad);
  module.attr("CONTINUOUS_MOSAIC_RANGE_DEG") = ends(limits::continuous_mosaic_deg);
  module.attr("ILLUMINATED_FWHM_RANGE_UM") = ends(limits::illuminated_fwhm_um);
  module.attr("D_MIN_RANGE_A") = ends(limits::d_min_A);
  module.attr("DOMAIN_SIZE_RANGE_A") = ends(limits::domain_size_A);
  module.attr("FLUENCE_RANGE_PER_M2") = ends(limits::fluence_per_m2);
  module.attr("POSITION_RANGE_MM") = ends(limits::position_mm);
  module.attr("SCALE_RANGE") = ends(limits::scale);
  module.attr("WAVELENGTH_RANGE_A") = ends(limits::wavelength_A);
}

void bind_detector(py::module_& module) {
  py::class_<Panel>(module, "Panel", "One flat panel; the detector checks it.")
      .def(py::init<Vec3, Vec3, Vec3, std::array<double, 2>, std::array<std::int64_t, 2>>(),
           "origin_mm"_a, "fast_axis"_a, "slow_axis"_a, "pixel_size_mm"_a, "size"_a);
  py::class_<Detector>(module, "Detector", "Panels, their sensor and their masked boxes.")
      .def(py::init([](std::vector<Panel> panels, double thickness,
                       std::optional<double> attenuation, const Array<int>& masked) {
             return Detector(std::move(panels), {thickness, attenuation},
                             copy_records<PixelBox>(masked));
           }),
           "panels"_a, "thickness_mm"_a, "attenuation_length_mm"_a, "masked"_a)
      .def("enough_layers", &Detector::enough_layers, "attenuation_length_mm"_a,
           "The depths that the discrete method needs.")
      .def(
          "require_pixels",
          [](const Detector& detector, const Array<std::int64_t>& pixels) {
            detector.require_pixels(records<std::int64_t>(pixels));
          },
          "pixels"_a, "Refuse flat indices that the detector does not have.");
}

void bind_crystal(py::module_& module) {
  py::native_enum<Shape>(module, "Shape", "enum.Enum", "The shape of a spot.")
      .value("square", Shape::square)
      .value("round", Shape::round)
      .value("gauss", Shape::gauss)
      .value("tophat", Shape::tophat)
      .finalize();
  py::class_<DomainSize>(module, "DomainSize", "A domain's lengths along three axes.")
      .def(py::init<Vec3, Mat3>(), "lengths_A"_a, "axes"_a)
      .def_readonly("lengths_A", &DomainSize::lengths_A);
  py::native_enum<MosaicLaw>(module, "MosaicLaw", "enum.Enum", "How rotations are distributed.")
      .value("normal", MosaicLaw::normal)
      .value("uniform_axis", MosaicLaw::uniform_axis)
      .finalize();
  py::class_<Mosaic>(module, "Mosaic", "A distribution of rotations; the crystal checks it.")
      .def(py::init<Vec3, Mat3, MosaicLaw>(), "spread_deg"_a, "axes"_a, "law"_a)
      .def_readonly("spread_deg", &Mosaic::spread_deg);
  py::class_<Diffuse>(module, "Diffuse", "Halos from correlated motion.")
      .def(py::init([](Vec3 gamma, Vec3 sigma, std::int64_t stencil, double scale,
                       const Array<double>& operators, const Mat3& axes) {
             return validated(
                 Diffuse{gamma, sigma, stencil, scale, copy_records<Mat3>(operators), axes});
           }),
           "gamma_A"_a, "sigma_A"_a, "stencil"_a, "scale"_a, "operators"_a, "axes"_a);
  py::class_<Crystal>(module, "Crystal", "One lattice.")
      .def(py::init([](const Mat3& cell, std::optional<Vec3> cells,
                       std::optional<DomainSize> domain_size, Shape shape, double scale,
                       double b_factor, const Array<double>& mosaic, std::optional<Diffuse> halos) {
             return validated(Crystal{cell.x, cell.y, cell.z, cells, domain_size, shape, scale,
                                      b_factor, copy_records<Mat3>(mosaic), std::move(halos)});
           }),
           "cell_A"_a, "cells"_a, "domain_size"_a, "shape"_a, "scale"_a, "b_factor_A2"_a,
           "mosaic_rotations"_a, "diffuse"_a)
      .def_readonly("cells", &Crystal::cells)
      .def_readonly("domain_size", &Crystal::domain_size)
      .def_readonly("scale", &Crystal::scale)
      .def_readonly("mosaic_rotations", &Crystal::mosaic_rotations)
      .def_readonly("mosaic", &Crystal::mosaic)
      .def(
          "with_mosaic",
          [](Crystal crystal, const Mosaic& mosaic) {
            crystal.mosaic = mosaic;
            return validated(std::move(crystal));
          },
          "mosaic"_a, "A copy for the continuous method.")
      .def(
          "lit_over",
          [](Crystal crystal, Vec3 illuminated_fwhm_um) {
            crystal.illuminated_fwhm_um = illuminated_fwhm_um;
            return validated(std::move(crystal));
          },
          "illuminated_fwhm_um"_a, "A copy for the continuous method.")
      .def(
          "turned_to",
          [](Crystal crystal, const Array<double>& cell) {
            const std::vector<Vec3> edges = copy_records<Vec3>(cell);
            crystal.a_A = edges.at(0);
            crystal.b_A = edges.at(1);
            crystal.c_A = edges.at(2);
            return crystal;
          },
          "cell_A"_a, "A copy whose cell is this rotation of its own.")
      .def(
          "signed_volume_A3", [](const Crystal& crystal) { return determinant(crystal.cell()); },
          "The cell's volume, which is negative if it is left-handed.")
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

void bind_noise(py::module_& module) {
  py::native_enum<PointSpread::Shape>(module, "SpreadShape", "enum.Enum", "A point spread's shape.")
      .value("gauss", PointSpread::Shape::gauss)
      .value("fiber", PointSpread::Shape::fiber)
      .finalize();
  py::class_<PointSpread>(module, "PointSpread", "How a pixel's signal spreads; Noise checks it.")
      .def(py::init<PointSpread::Shape, double, std::optional<std::int64_t>>(), "shape"_a,
           "fwhm_px"_a, "radius_px"_a);
  py::class_<Noise>(module, "Noise", "The steps from photons to counts.")
      .def(
          py::init([](std::int64_t seed, double flicker, double calibration,
                      std::int64_t calibration_seed, std::optional<PointSpread> spread, double gain,
                      std::optional<double> offset, double read_noise, std::int64_t saturation) {
            return validated(Noise{seed, flicker, calibration, calibration_seed, spread, gain,
                                   offset, read_noise, saturation});
          }),
          "seed"_a, "flicker"_a, "calibration"_a, "calibration_seed"_a, "point_spread"_a, "gain"_a,
          "offset"_a, "read_noise"_a, "saturation"_a)
      .def_readwrite("threshold", &Noise::threshold, "It makes a mask in place of counts.")
      .def("pedestal", &Noise::pedestal, "The offset, whether it was given or not.");
}

void bind_shot(py::module_& module) {
  py::class_<Beam>(module, "Beam", "A list of sources.")
      .def(py::init([](const Array<double>& wavelengths, const Array<double>& weights,
                       const Array<double>& directions, double fluence, double kahn, Vec3 axis) {
             return validated(Beam{copy_records<double>(wavelengths), copy_records<double>(weights),
                                   copy_records<Vec3>(directions), fluence, kahn, axis});
           }),
           "wavelengths_A"_a, "weights"_a, "directions"_a, "fluence_per_m2"_a, "kahn_factor"_a,
           "polarization_axis"_a)
      .def(
          "with_lines",
          [](Beam beam, const Array<double>& wavelengths, const Array<double>& weights,
             double fluence) {
            beam.wavelengths_A = copy_records<double>(wavelengths);
            beam.weights = copy_records<double>(weights);
            beam.fluence_per_m2 = fluence;
            return validated(std::move(beam));
          },
          "wavelengths_A"_a, "weights"_a, "fluence_per_m2"_a, "A copy with other sources.")
      .def(
          "with_tables",
          [](Beam beam, std::vector<int> tables) {
            beam.tables = std::move(tables);
            return validated(std::move(beam));
          },
          "tables"_a, "A copy in which each source names its table of amplitudes.")
      .def(
          "with_distributions",
          [](Beam beam, const Array<double>& channels_eV, std::array<double, 2> divergence_mrad) {
            beam.channels_eV = copy_records<std::array<double, 2>>(channels_eV);
            beam.divergence_mrad = divergence_mrad;
            return validated(std::move(beam));
          },
          "channels_eV"_a, "divergence_mrad"_a, "A copy for the continuous method.");
  module.def("divergence_axes", &divergence_axes, "direction"_a,
             "The horizontal and vertical unit vectors across a beam.");
  py::class_<Background>(module, "Background", "Scattering by amorphous matter.")
      .def(py::init([](const Array<double>& stol, const Array<double>& amplitudes, double count) {
             return validated(
                 Background{copy_records<double>(stol), copy_records<double>(amplitudes), count});
           }),
           "stol_per_A"_a, "amplitudes"_a, "molecules"_a);
  py::class_<Scan>(module, "Scan", "A rotation during the exposure.")
      .def(py::init([](Vec3 axis, double start, double width, std::optional<std::int64_t> steps) {
             return validated(Scan{axis, start, width, steps});
           }),
           "axis"_a, "start_deg"_a, "width_deg"_a, "steps"_a);
  py::class_<Beamstop>(module, "Beamstop", "An opaque disc on an arm.")
      .def(py::init([](Vec3 position, double radius, double arm_width, Vec3 arm_direction) {
             return validated(Beamstop{position, radius, arm_width, arm_direction});
           }),
           "position_mm"_a, "radius_mm"_a, "arm_width_mm"_a, "arm_direction"_a);
  py::native_enum<Method>(module, "Method", "enum.Enum", "How an image is integrated.")
      .value("discrete", Method::discrete)
      .value("continuous", Method::continuous)
      .finalize();
  py::class_<EnergyBand>(module, "EnergyBand",
                         "Sources that are absorbed alike; the shot checks it.")
      .def(py::init<double, double, std::optional<double>, double, bool>(), "shortest_A"_a,
           "longest_A"_a, "attenuation_length_mm"_a, "air_attenuation_per_mm"_a, "is_background"_a);
  py::class_<Sharpness>(module, "Sharpness", "How far a lattice's spots move, in their own width.")
      .def_readonly("pixel", &Sharpness::pixel)
      .def_readonly("turn", &Sharpness::turn)
      .def_readonly("ray", &Sharpness::ray)
      .def_readonly("source", &Sharpness::source);
  py::class_<Shot>(module, "Shot", "Everything that may change from one image to the next.")
      .def(py::init<Beam, std::vector<Crystal>, std::vector<Background>, Scan,
                    std::optional<std::int64_t>, std::optional<double>, std::optional<double>, Vec3,
                    std::optional<Beamstop>, std::optional<Noise>, std::optional<std::int64_t>,
                    double, Method, std::optional<std::int64_t>, std::vector<EnergyBand>>(),
           "beam"_a, "lattices"_a, "backgrounds"_a, "scan"_a, "oversample"_a, "d_min_A"_a,
           "attenuation_length_mm"_a, "detector_shift_mm"_a, "beamstop"_a, "noise"_a, "number"_a,
           "air_attenuation_per_mm"_a, "method"_a, "layers"_a, "bands"_a)
      .def_property_readonly("oversample",
                             [](const Shot& shot) { return shot.oversample.value_or(1); })
      .def_property_readonly("steps", [](const Shot& shot) { return shot.scan.step_count(); })
      .def("settled", &settled, "detector"_a, "amplitudes"_a, "A copy with all of its counts.")
      .def("beyond_the_bound", &beyond_the_bound, "detector"_a, "amplitudes"_a,
           "Why the continuous method may miss its bound, or None.")
      .def("sharpness", &sharpness_of, "detector"_a, "amplitudes"_a, "That of each lattice.")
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
  module.def(
      "seed_state",
      [](const std::vector<std::uint64_t>& entropy, const std::vector<std::uint64_t>& key) {
        const auto state = detail::seed_state(entropy, key);
        return python::Array<std::uint64_t>(std::ssize(state), state.data());
      },
      "entropy"_a, "key"_a, "The four words with which NumPy's SeedSequence would seed PCG64.");
  python::bind_constants(module);
  python::bind_detector(module);
  python::bind_crystal(module);
  python::bind_structure_factors(module);
  python::bind_noise(module);
  python::bind_shot(module);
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
