// Parameters and gradients are five float64 arrays, in the order of fit::Lists.
#include "python/bindings/fit.hpp"

#include "python/bindings/casters.hpp"
#include "python/bindings/gil.hpp"
#include "python/bindings/record_types.hpp"
#include "python/bindings/rendering.hpp"
#include "python/bindings/variables.hpp"
#include "simtbx/fit/fit.hpp"

#include <cstddef>

namespace py = pybind11;
using namespace py::literals;

namespace exabragg::python {
namespace {

using fit::Fit;
using Arrays = std::array<Array<double>, 5>;
using Observation = std::tuple<Shot, Array<std::int64_t>, Array<float>, Array<std::int32_t>>;

/// The arrays of gradients must need no conversion, since they are written.
template <class Lists> Lists lists_of(const Arrays& arrays) {
  Lists lists;
  const auto view = [&]<class T>(std::span<T>& list, std::size_t i) {
    const auto given = records<T>(arrays[i]);
    list = {const_cast<T*>(given.data()), given.size()};
  };
  view(lists.shots, 0);
  view(lists.dispersion, 1);
  view(lists.log_amplitudes, 2);
  view(lists.log_spot_scales, 3);
  view(lists.planes, 4);
  return lists;
}

std::unique_ptr<Fit>
make_fit(const Detector& detector, const std::shared_ptr<StructureFactors>& amplitudes,
         const std::vector<Observation>& given, std::optional<double> read_noise_photons,
         bool planes, std::vector<int> groups, std::vector<double> energies_eV, bool exact) {
  std::vector<fit::Observation> observations;
  observations.reserve(given.size());
  for (const auto& [shot, pixels, photons, boxes] : given) {
    observations.push_back({shot, records<std::int64_t>(pixels), records<float>(photons),
                            records<std::int32_t>(boxes)});
  }
  const ReleasedGil released;
  return std::make_unique<Fit>(
      detector, amplitudes, observations,
      fit::Settings{
          read_noise_photons, planes, {std::move(groups), std::move(energies_eV)}, mode_of(exact)});
}

py::array scores(Fit& fit, const Arrays& parameters) {
  using Row = fit::BoxScore;
  std::vector<Row> all;
  {
    const ReleasedGil released;
    all = fit.scores(lists_of<fit::Parameters>(parameters));
  }
  const py::dtype type = dtype_of<Row>({{"loss", "f8", offsetof(Row, loss)},
                                        {"pixels", "f8", offsetof(Row, pixels)},
                                        {"plane", "(3,)f8", offsetof(Row, plane)}});
  return {type, std::array{all.size()}, all.data()};
}

Crystal updated_lattice(const Crystal& start, const Array<double>& parameters) {
  Crystal now = start;
  fit::vary(now, start, copy_records<fit::LatticeVariables>(parameters).at(0));
  validate(now);
  return now;
}

} // namespace

void bind_fitting(py::module_& module) {
  module.attr("LATTICE_VARIABLES") = lattice_variables_type();
  module.def("updated_lattice", &updated_lattice, "start"_a, "parameters"_a,
             "The crystal that one row of LATTICE_VARIABLES, viewed as float64, makes of `start`.");
  py::class_<Fit>(module, "Fit", "Stills whose shoeboxes stay on the device.")
      .def(py::init(&make_fit), "detector"_a, "amplitudes"_a, "observations"_a,
           "read_noise_photons"_a, "planes"_a, "groups"_a, "energies_eV"_a, "exact"_a)
      .def_static(
          "require_room",
          [](std::array<double, 5> totals, const StructureFactors& amplitudes, bool exact) {
            fit::require_room(std::bit_cast<fit::Extent>(totals), amplitudes, mode_of(exact));
          },
          "totals"_a, "amplitudes"_a, "exact"_a, WithoutGil(),
          "Refuses so many shots, pixels, boxes, sources and domains, if they do not fit.")
      .def(
          "images",
          [](Fit& fit, const Arrays& parameters) {
            return fit.images(lists_of<fit::Parameters>(parameters));
          },
          "parameters"_a, WithoutGil(), "The values, and the seconds that they took.")
      .def(
          "loss",
          [](Fit& fit, const Arrays& parameters, const Arrays& gradients, const Result* reference) {
            return fit.loss(lists_of<fit::Parameters>(parameters),
                            lists_of<fit::Gradients>(gradients), reference);
          },
          "parameters"_a, "gradients"_a.noconvert(), "reference"_a, WithoutGil(),
          "The loss; fills the gradients that are not empty.")
      .def(
          "pull_back",
          [](Fit& fit, const Arrays& parameters, const Array<float>& by_pixel,
             const Arrays& gradients) {
            fit.pull_back(lists_of<fit::Parameters>(parameters), records<float>(by_pixel),
                          lists_of<fit::Gradients>(gradients));
          },
          "parameters"_a, "by_pixel"_a, "gradients"_a.noconvert(), WithoutGil(),
          "Fills the gradients, for a loss with these derivatives by the images.")
      .def("policy_bytes", &Fit::policy_bytes, "The memory of the images, with their indices.")
      .def("scores", scores, "parameters"_a, "A record for each box: loss, pixels and plane.")
      .def(
          "mask_boxes",
          [](Fit& fit, const Array<std::uint8_t>& masked) {
            fit.mask_boxes(records<std::uint8_t>(masked));
          },
          "masked"_a, WithoutGil(), "Leaves boxes out of the loss.");
}

} // namespace exabragg::python
