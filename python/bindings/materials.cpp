#include "python/bindings/materials.hpp"

#include "python/bindings/casters.hpp"
#include "python/bindings/text.hpp"
#include "simtbx/model/experiment/background.hpp"

namespace py = pybind11;
using namespace py::literals;

namespace exabragg::python {

void bind_materials(py::module_& module) {
  using experiment::Attenuation;
  using experiment::Contents;
  using experiment::Material;
  module.attr("HEAVIEST_ELEMENT") = experiment::heaviest_element;
  py::class_<Attenuation>(module, "Attenuation", "The parts of μ.")
      .def_readonly("photoelectric_per_mm", &Attenuation::photoelectric_per_mm)
      .def_readonly("compton_per_mm", &Attenuation::compton_per_mm)
      .def_readonly("elastic_per_mm", &Attenuation::elastic_per_mm)
      .def_property_readonly("total_per_mm", &Attenuation::total_per_mm);
  py::class_<Material>(module, "Material", "A name, a formula or percentages by mass.")
      .def(py::init([](const py::str& text, std::optional<double> density) {
             return Material(encoded(text), density);
           }),
           "text"_a, "density_g_per_cm3"_a = py::none())
      .def_property_readonly("atoms_per_A3", &Material::atoms_per_A3)
      .def_property_readonly("density_g_per_cm3", &Material::density_g_per_cm3)
      .def("attenuation_at", &Material::attenuation_at, "energy_eV"_a);
  py::class_<Contents>(module, "Contents", "What a crystal is made of; by default, usual protein.")
      .def(py::init())
      .def(py::init<experiment::Atoms, double, double, bool>(), "atoms"_a, "cell_volume_A3"_a,
           "b_factor_A2"_a, "has_solvent"_a)
      .def_property_readonly("material", &Contents::material)
      .def_property_readonly("solvent_fraction", &Contents::solvent_fraction)
      .def_property_readonly("b_factor_A2", &Contents::b_factor_A2)
      .def(
          "backgrounds",
          [](const Contents& contents, double volume_um3, double added_b_A2, double in_mm,
             double out_mm, double energy_eV) {
            return backgrounds_of(contents, volume_um3, added_b_A2,
                                  {contents.material(), in_mm, out_mm}, energy_eV);
          },
          "volume_um3"_a, "added_b_A2"_a, "in_mm"_a, "out_mm"_a, "energy_eV"_a,
          "The crystal's own, dimmed along these mean paths through it.");
}

} // namespace exabragg::python
