// Lists of records are NumPy arrays of the record types that this file describes.
#include "python/bindings/refine.hpp"

#include "python/bindings/casters.hpp"
#include "python/bindings/gil.hpp"
#include "python/bindings/variables.hpp"
#include "simtbx/refine/spot_set.hpp"

#include <cstddef>

namespace py = pybind11;
using namespace py::literals;

namespace exabragg::python {
namespace {

using namespace refine;

py::dtype spot_type() {
  using Record = Spot;
  return dtype_of<Record>({EXABRAGG_FIELD(index, "(3,)i4"), EXABRAGG_FIELD(box, "(5,)i4"),
                           EXABRAGG_FIELD(lattice, "i4"), EXABRAGG_FIELD(image, "i4"),
                           EXABRAGG_FIELD(offset_px, "(2,)f4")});
}

py::dtype trial_type() {
  using Record = Trial;
  return dtype_of<Record>({EXABRAGG_FIELD(spot, "i4"), EXABRAGG_FIELD(intensity, "f4"),
                           EXABRAGG_FIELD(deviation, "f4"), EXABRAGG_FIELD(weight, "f4")});
}

py::dtype block_type() {
  using Record = Block;
  return dtype_of<Record>(
      {EXABRAGG_FIELD(first, "i4"), EXABRAGG_FIELD(count, "i4"), EXABRAGG_FIELD(lattice, "i4")});
}

py::dtype sums_type() {
  using Record = Sums;
  const std::string count = std::to_string(variable_count);
  const std::string vector = "(" + count + ",)f8";
  const std::string matrix = "(" + count + "," + count + ")f8";
  return dtype_of<Record>({EXABRAGG_FIELD(loss, "f8"), EXABRAGG_FIELD(gradient, vector.c_str()),
                           EXABRAGG_FIELD(curvature, matrix.c_str())});
}

py::dtype measured_type() {
  using Record = MeasuredSpot;
  return dtype_of<Record>(
      {EXABRAGG_FIELD(photons, "f4"), EXABRAGG_FIELD(variance, "f4"),
       EXABRAGG_FIELD(unit_photons, "f4"), EXABRAGG_FIELD(share, "f4"), EXABRAGG_FIELD(fast, "f4"),
       EXABRAGG_FIELD(slow, "f4"), EXABRAGG_FIELD(partiality, "f4"),
       EXABRAGG_FIELD(lorentz_polarization, "f4"), EXABRAGG_FIELD(efficiency, "f4"),
       EXABRAGG_FIELD(background, "f4"), EXABRAGG_FIELD(excess, "f4"),
       EXABRAGG_FIELD(excess_deviation, "f4"), EXABRAGG_FIELD(sum, "f4"),
       EXABRAGG_FIELD(sum_variance, "f4"), EXABRAGG_FIELD(summed_share, "f4")});
}

template <class Record>
std::span<const Record> rows(const py::array& array, const py::dtype& type) {
  if (!array.dtype().equal(type) || (array.flags() & py::array::c_style) == 0) {
    throw py::type_error("give a contiguous array of " + std::string(py::repr(type)));
  }
  return {static_cast<const Record*>(array.data()), static_cast<std::size_t>(array.size())};
}

std::unique_ptr<SpotSet> make_set(const Detector& detector, std::vector<Shot> stills,
                                  const py::array& spots, const Array<float>& photons,
                                  std::optional<double> read_noise_photons) {
  const auto listed = rows<Spot>(spots, spot_type());
  const auto values = records<float>(photons);
  const ReleasedGil released;
  return std::make_unique<SpotSet>(detector, std::move(stills), listed, values, read_noise_photons);
}

std::pair<py::array, py::array> evaluated(SpotSet& set, const Array<std::int32_t>& lattices,
                                          const py::array& variables, const py::array& trials,
                                          const py::array& blocks, bool with_derivatives,
                                          float blend) {
  const Request request{records<std::int32_t>(lattices),
                        rows<Variables>(variables, variables_type()),
                        rows<Trial>(trials, trial_type()),
                        rows<Block>(blocks, block_type()),
                        blend,
                        with_derivatives};
  py::array sums(sums_type(), std::array{request.blocks.size()});
  py::array measured(measured_type(), std::array{with_derivatives ? 0 : request.trials.size()});
  const std::span sums_out(static_cast<Sums*>(sums.mutable_data()), request.blocks.size());
  const std::span measured_out(static_cast<MeasuredSpot*>(measured.mutable_data()),
                               static_cast<std::size_t>(measured.size()));
  {
    const ReleasedGil released;
    set.evaluate(request, sums_out, measured_out);
  }
  return {sums, measured};
}

} // namespace

void bind_refinement(py::module_& module) {
  module.attr("SPOT") = spot_type();
  module.attr("VARIABLES") = variables_type();
  module.attr("TRIAL") = trial_type();
  module.attr("BLOCK") = block_type();
  module.attr("MEASURED_SPOT") = measured_type();
  module.def(
      "free_bytes", [] { return device::compute(device::free_bytes); }, WithoutGil(),
      "The memory that can still be had on the device.");
  py::class_<SpotSet>(module, "SpotSet", "The boxes of many stills' spots, on the device.")
      .def(py::init(&make_set), "detector"_a, "stills"_a, "spots"_a, "photons"_a,
           "read_noise_photons"_a)
      .def("move_panels", &SpotSet::move_panels, "moved"_a, WithoutGil(),
           "Takes the places of the panels from this detector.")
      .def("evaluate", evaluated, "lattices"_a, "variables"_a, "trials"_a, "blocks"_a,
           "with_derivatives"_a, "blend"_a,
           "Each block's loss with its derivatives, or else with each trial's measurement.")
      .def("modelled", &SpotSet::modelled, "spot"_a, WithoutGil(),
           "The fitted photons of a spot and its neighbours, in each pixel of its box.");
}

} // namespace exabragg::python
