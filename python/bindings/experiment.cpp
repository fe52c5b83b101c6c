#include "python/bindings/experiment.hpp"

#include "python/bindings/materials.hpp"
#include "python/bindings/parameters.hpp"
#include "simtbx/model/dose.hpp"
#include "simtbx/model/experiment/attenuation.hpp"
#include "simtbx/model/experiment/counts.hpp"
#include "simtbx/model/experiment/resolver.hpp"
#include "simtbx/model/experiment/variable.hpp"
#include "simtbx/model/experiment/warnings.hpp"

namespace py = pybind11;
using namespace py::literals;

namespace exabragg::python {
namespace {

namespace ex = experiment;

Method method_named(const py::str& name) { return from_python<Method>(name); }

/// A class that is made from a dict of its parameters, and gives them back by name.
template <class Class> py::class_<Class> bind_part(py::module_& module, const char* kind) {
  using Parameters = std::remove_cvref_t<decltype(std::declval<Class>().parameters())>;
  declare<Parameters>(module, kind);
  py::class_<Class> bound(module, ("Described" + std::string(kind)).c_str());
  bound.def(
      py::init([](const py::dict& given) { return Class(parameters_from<Parameters>(given)); }),
      "parameters"_a);
  bound.def(
      "get",
      [](const Class& part, std::string_view name) {
        return parameter_of(part.parameters(), name);
      },
      "name"_a);
  return bound;
}

/// The same for a struct that is its own parameters.
template <class Struct>
py::class_<Struct> bind_struct(py::module_& module, const char* kind,
                               void (*check)(const Struct&)) {
  declare<Struct>(module, kind);
  py::class_<Struct> bound(module, kind);
  bound.def(py::init([check](const py::dict& given) {
              auto made = parameters_from<Struct>(given);
              check(made);
              return made;
            }),
            "parameters"_a);
  bound.def("get", parameter_of<Struct>, "name"_a);
  return bound;
}

void bind_forms(py::module_& module) {
  using ex::Form;
  py::class_<Form>(module, "Form", "The values that a parameter takes.")
      .def_readonly("name", &Form::name)
      .def_property_readonly("element",
                             [](const Form& form) {
                               return std::array{"real", "whole", "flag", "text",
                                                 "part"}[static_cast<std::size_t>(form.element)];
                             })
      .def_readonly("shape", &Form::shape)
      .def_readonly("bits", &Form::bits)
      .def_readonly("is_optional", &Form::is_optional)
      .def_readonly("word", &Form::word)
      .def_readonly("choices", &Form::choices)
      .def_property_readonly("one_for_all", [](const Form& form) { return form.rule.one_for_all; })
      .def_property_readonly("displaces", [](const Form& form) { return form.rule.displaces; })
      .def_property_readonly("kinds", &ex::kinds_for);
  py::class_<Declared>(module, "Declaration", "The parameters of one part of an experiment.")
      .def_readonly("table", &Declared::table)
      .def_readonly("forms", &Declared::forms)
      .def(
          "default_of",
          [](const Declared& declared, std::string_view name) { return declared.default_of(name); },
          "name"_a);
  module.attr("DECLARATIONS") = py::dict();
}

/// Applies `convert` to each 3 x 3 matrix of an array.
template <class Convert> Array<double> of_each_cell(const Array<double>& cells, Convert convert) {
  using Each = decltype(convert(Mat3{}));
  if (cells.ndim() < 2 || cells.shape(cells.ndim() - 1) != 3 ||
      cells.shape(cells.ndim() - 2) != 3) {
    throw py::value_error("cell vectors are the rows of 3 x 3 matrices");
  }
  std::vector<py::ssize_t> shape(cells.shape(), cells.shape() + cells.ndim() - 2);
  std::ranges::copy(ex::Layout<Each>::shape(), std::back_inserter(shape));
  Array<double> converted(shape);
  std::ranges::transform(records<Mat3>(cells), reinterpret_cast<Each*>(converted.mutable_data()),
                         convert);
  return converted;
}

void bind_functions(py::module_& module) {
  module.attr("AVOGADRO") = ex::avogadro;
  module.def(
      "standard_vectors",
      [](const py::str& key, const ex::UnitCell& cell) {
        return array_of(ex::standard_vectors(encoded(key), cell));
      },
      "key"_a, "unit_cell"_a, "Rows a, b, c, with a along x and b in the xy plane.");
  module.def(
      "unit_cells",
      [](const Array<double>& cells) { return of_each_cell(cells, ex::unit_cell_of); }, "vectors"_a,
      "Each cell's a, b, c in Å and its α, β, γ in degrees.");
  module.def(
      "orientations",
      [](const Array<double>& cells) { return of_each_cell(cells, ex::orientation_of); },
      "vectors"_a, "The matrix that turns the standard setting into each cell's vectors.");
  module.def(
      "about_xyz", [](Vec3 angles_deg) { return array_of(ex::about_xyz(angles_deg)); },
      "angles_deg"_a, "The rotation that turns about laboratory x, then y, then z.");
  module.def(
      "spiral_turns",
      [](const std::vector<std::int64_t>& order, std::int64_t count) {
        std::vector<Vec3> axes;
        std::vector<double> angles;
        for (const ex::Turn& turn : ex::spiral_turns(order, count)) {
          axes.push_back(turn.axis);
          angles.push_back(turn.angle);
        }
        return std::pair(array_of(axes), array_of(angles));
      },
      "order"_a, "count"_a, "Axes on a spiral, and angles in units of the spread.");
  module.def(
      "known_material", [](const py::str& name) { return ex::known_material(encoded(name)); },
      "name"_a, "The formula of a sensor's material, if it is one that is known.");
  module.def("attenuation_length_mm", ex::attenuation_length_mm, "material"_a, "energy_eV"_a);
  module.def(
      "send_warnings_to",
      [](const py::function& warn) {
        static py::handle receiver; // Never released: Python may have ended by then.
        receiver = warn.inc_ref();
        ex::set_warning_handler([](const std::string& message) { receiver(decoded(message)); });
      },
      "warn"_a, "Whatever may warn is called with the GIL held.");
}

void bind_beam(py::module_& module) {
  declare<ex::GaussianParameters>(module, "Gaussian");
  declare<ex::SaseParameters>(module, "Sase");
  declare<ex::RebinningParameters>(module, "Rebinning");
  bind_part<ex::Spectrum>(module, "Spectrum")
      .def_static(
          "gaussian",
          [](const py::dict& given) {
            return ex::Spectrum::gaussian(parameters_from<ex::GaussianParameters>(given));
          },
          "parameters"_a)
      .def_static(
          "sase",
          [](const py::dict& given) {
            return ex::Spectrum::sase(parameters_from<ex::SaseParameters>(given));
          },
          "parameters"_a)
      .def(
          "rebinned",
          [](const ex::Spectrum& spectrum, const py::dict& given) {
            return spectrum.rebinned(parameters_from<ex::RebinningParameters>(given));
          },
          "parameters"_a)
      .def_readwrite("is_pulse", &ex::Spectrum::is_pulse)
      .def_readwrite("picked_channels", &ex::Spectrum::picked_channels);
  bind_part<ex::Beam>(module, "Beam")
      .def("lines", &ex::Beam::lines)
      .def(
          "resolved",
          [](const ex::Beam& beam, const py::str& name) {
            return beam.resolved(method_named(name));
          },
          "method"_a)
      .def("mean_energy_eV", &ex::Beam::mean_energy_eV)
      .def("is_integrable", &ex::Beam::is_integrable)
      .def_readwrite("counts_photons", &ex::Beam::counts_photons)
      .def_readwrite("picked_axis", &ex::Beam::picked_axis);
}

void bind_sample(py::module_& module) {
  py::class_<Dose>(module, "Dose")
      .def_readonly("mean_MGy", &Dose::mean_MGy)
      .def_readonly("weighted_MGy", &Dose::weighted_MGy)
      .def_readonly("greatest_MGy", &Dose::greatest_MGy)
      .def_readonly("half_resolution_A", &Dose::half_resolution_A);
  py::class_<Sample>(module, "Sample")
      .def("lit_volume_um3", &Sample::lit_volume_um3)
      .def("transmission", &Sample::transmission)
      .def("attenuation_per_mm",
           [](const Sample& sample) { return 1e3 * sample.setting().mean_per_um.crystal; })
      .def("dose", dose_of, "At the end of its frame.");
  bind_struct<Diffuse>(module, "Diffuse", validate);
  bind_part<ex::Crystal>(module, "Crystal")
      .def("bare", &ex::Crystal::bare)
      .def(
          "resolved",
          [](const ex::Crystal& crystal, const py::str& name) {
            return crystal.resolved(method_named(name));
          },
          "method"_a)
      .def(
          "fwhm_um",
          [](const ex::Crystal& crystal, const ex::Beam& beam, const py::str& name) {
            return crystal.fwhm_um(beam, method_named(name));
          },
          "beam"_a, "method"_a)
      .def(
          "sample",
          [](const ex::Crystal& crystal) { return std::optional(crystal.history.sample.get()); },
          py::return_value_policy::reference_internal,
          "In the shot that it was settled in, if it has a size.")
      .def("illuminated_domains", &ex::Crystal::illuminated_domains)
      .def_readwrite("is_random", &ex::Crystal::is_random);
  module.def(
      "separated",
      [](std::vector<ex::Crystal> lattices) {
        ex::separate(lattices);
        return lattices;
      },
      "lattices"_a, "With a new orientation for each random one that lies as an earlier one does.");
  bind_part<ex::Scan>(module, "Scan").def("resolved", &ex::Scan::resolved);
}

void bind_background(py::module_& module) {
  using Image = std::shared_ptr<BackgroundImage>;
  py::class_<BackgroundImage, Image>(module, "BackgroundImage")
      .def(py::init([](const Array<float>& photons) {
             return std::make_shared<BackgroundImage>(
                 copy_records<float>(photons),
                 std::vector<std::int64_t>(photons.shape(), photons.shape() + photons.ndim()));
           }),
           "photons"_a)
      .def(
          "photons",
          [](const py::object& self) {
            const auto& image = self.cast<const BackgroundImage&>();
            return Array<float>(image.shape(), image.photons().data(), self);
          },
          "These are not copied, so they must not be written to.")
      .def("require_fits", &BackgroundImage::require_fits, "detector"_a);
  declare<ex::SlabParameters>(module, "Slab");
  bind_struct<Background>(module, "Background", ex::check)
      .def_static(
          "slab",
          [](const py::dict& given, const ex::Beam& beam) {
            return ex::slab(parameters_from<ex::SlabParameters>(given), beam);
          },
          "parameters"_a, "beam"_a)
      .def_static(
          "of_image",
          [](const Image& image, double scale) {
            Background made{.image = image, .scale = scale};
            ex::check(made);
            return made;
          },
          "image"_a, "scale"_a)
      .def_property_readonly("image",
                             [](const Background& background) -> std::optional<Image> {
                               const auto image =
                                   std::const_pointer_cast<BackgroundImage>(background.image);
                               return image ? std::optional(image) : std::nullopt;
                             })
      .def_readonly("scale", &Background::scale);
}

void bind_detector(py::module_& module) {
  bind_struct<Panel>(module, "Panel", ex::require_ranges); // The detector checks the rest.
  declare<ex::NamedDetectorParameters>(module, "NamedDetector");
  bind_part<ex::Detector>(module, "Detector")
      .def_static(
          "named",
          [](const py::dict& given) {
            return ex::Detector(
                ex::named_detector(parameters_from<ex::NamedDetectorParameters>(given)));
          },
          "parameters"_a)
      .def(
          "with_layers_for",
          [](const ex::Detector& detector, double energy_eV) {
            ex::DetectorParameters parameters = detector.parameters();
            parameters.layers = ex::automatic;
            return ex::Detector(std::move(parameters), energy_eV);
          },
          "energy_eV"_a)
      .def("resolved", &ex::Detector::resolved, py::return_value_policy::reference_internal)
      .def("attenuation_length_at", &ex::Detector::attenuation_length_at, "energy_eV"_a)
      .def("air_attenuation_at", &ex::Detector::air_attenuation_at, "energy_eV"_a)
      .def_readwrite("picked_layers", &ex::Detector::picked_layers);
  bind_part<ex::Beamstop>(module, "Beamstop");
  bind_part<ex::Noise>(module, "Noise")
      .def("resolved", &ex::Noise::resolved)
      .def("in_full", [](const ex::Noise& noise) { return ex::Noise(noise.in_full()); })
      .def_readwrite("picked_offset", &ex::Noise::picked_offset);
}

void bind_shot(py::module_& module) {
  using ex::Shot;
  const auto copy_of = [](auto member) {
    return [member](const Shot& shot) { return shot.*member; };
  };
  bind_struct<ex::Sampling>(module, "Sampling", ex::require_ranges);
  py::class_<Shot>(module, "DescribedShot")
      .def(py::init<ex::Beam, std::vector<ex::Crystal>, std::vector<Background>,
                    std::optional<ex::Scan>, std::optional<ex::Beamstop>, std::optional<ex::Noise>,
                    ex::Sampling, Vec3, std::optional<std::int64_t>, std::int64_t, std::vector<int>,
                    std::int64_t>(),
           "beam"_a, "lattices"_a, "backgrounds"_a, "scan"_a, "beamstop"_a, "noise"_a, "sampling"_a,
           "detector_shift_mm"_a, "number"_a, "structure"_a, "tables"_a, "channel_parts"_a)
      .def_property_readonly("beam", copy_of(&Shot::beam))
      .def_property_readonly("lattices", copy_of(&Shot::lattices))
      .def_property_readonly("backgrounds", copy_of(&Shot::backgrounds))
      .def_property_readonly("scan", copy_of(&Shot::scan))
      .def_property_readonly("beamstop", copy_of(&Shot::beamstop))
      .def_property_readonly("noise", copy_of(&Shot::noise))
      .def_readonly("sampling", &Shot::sampling)
      .def_readonly("detector_shift_mm", &Shot::detector_shift_mm)
      .def_readonly("number", &Shot::number)
      .def_readonly("structure", &Shot::structure)
      .def_readonly("tables", &Shot::tables)
      .def_readonly("channel_parts", &Shot::channel_parts)
      .def("resolved", &ex::resolved, "detector"_a, "The kernel's shot, as this one stands.")
      .def(
          "is_sampled",
          [](const Shot& shot, const ex::Detector& detector) {
            return ex::method_of(shot, detector) == Method::discrete;
          },
          "detector"_a)
      .def("continuous_keys", &ex::continuous_keys, "detector"_a, "amplitudes"_a);
  py::class_<ex::Settled>(module, "Settled", "A shot with its method and numbers of samples.")
      .def_readonly("described", &ex::Settled::described)
      .def_readonly("resolved", &ex::Settled::resolved);
  py::class_<ex::Resolver>(module, "Resolver", "Picks what shots leave open, and warns once.")
      .def(py::init([](const ex::Detector& detector, std::shared_ptr<StructureFactors> amplitudes,
                       std::optional<ex::UnitCell> cell, const std::optional<py::str>& unscaled,
                       const ex::Contents& contents) {
             return std::make_unique<ex::Resolver>(
                 detector,
                 ex::Structure{std::move(amplitudes), cell,
                               unscaled ? std::optional(encoded(*unscaled)) : std::nullopt,
                               contents});
           }),
           "detector"_a, "amplitudes"_a, "unit_cell"_a, "unscaled"_a, "contents"_a)
      .def("resolve", &ex::Resolver::resolve, "shot"_a)
      .def("settle", &ex::Resolver::settle, "shot"_a);
}

} // namespace

void bind_experiment(py::module_& module) {
  bind_forms(module);
  bind_functions(module);
  bind_beam(module);
  bind_sample(module);
  bind_background(module);
  bind_materials(module);
  bind_detector(module);
  bind_shot(module);
}

} // namespace exabragg::python
