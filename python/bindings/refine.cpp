// Lists of records are NumPy arrays of the record types that this file describes.
#include "python/bindings/refine.hpp"

#include "python/bindings/casters.hpp"
#include "python/bindings/gil.hpp"
#include "python/bindings/variables.hpp"
#include "simtbx/refine/curves.hpp"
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

std::string vector_of(int count) { return "(" + std::to_string(count) + ",)f8"; }
std::string matrix_of(int count) {
  return "(" + std::to_string(count) + "," + std::to_string(count) + ")f8";
}

py::dtype sums_type() {
  using Record = Sums;
  const std::string vector = vector_of(derivative_count);
  const std::string matrix = matrix_of(derivative_count);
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

py::dtype rocking_type() {
  using Record = Rocking;
  return dtype_of<Record>({EXABRAGG_FIELD(across, "(2,)f4"), EXABRAGG_FIELD(g2, "f4"),
                           EXABRAGG_FIELD(k_met, "f4"), EXABRAGG_FIELD(per_k, "f4"),
                           EXABRAGG_FIELD(variance, "f4"), EXABRAGG_FIELD(domain_share, "f4"),
                           EXABRAGG_FIELD(mosaic_share, "f4"), EXABRAGG_FIELD(peak, "f4"),
                           EXABRAGG_FIELD(photons_per_height, "f4")});
}

py::dtype corrections_type() {
  using Record = Corrections;
  return dtype_of<Record>({EXABRAGG_FIELD(log_scale, "f8"), EXABRAGG_FIELD(b_factor_A2, "f8"),
                           EXABRAGG_FIELD(tails, "f8"), EXABRAGG_FIELD(shift, "(7,)f8"),
                           EXABRAGG_FIELD(width, "(11,)f8"), EXABRAGG_FIELD(skew, "(3,)f8")});
}

py::dtype curve_part_type() {
  using Record = CurvePart;
  return dtype_of<Record>({EXABRAGG_FIELD(weight, "f8"), EXABRAGG_FIELD(k, "f8"),
                           EXABRAGG_FIELD(k_variance, "f8"), EXABRAGG_FIELD(spread2, "f8")});
}

py::dtype curve_type() {
  using Record = Curve;
  const std::string vector = vector_of(correction_count);
  const std::string matrix = matrix_of(correction_count);
  return dtype_of<Record>({EXABRAGG_FIELD(first_part, "i8"), EXABRAGG_FIELD(part_count, "i8"),
                           EXABRAGG_FIELD(first_spot, "i8"), EXABRAGG_FIELD(spot_count, "i8"),
                           EXABRAGG_FIELD(unit_per_A, "f8"), EXABRAGG_FIELD(width_per_A, "f8"),
                           EXABRAGG_FIELD(corrections, vector.c_str()),
                           EXABRAGG_FIELD(covariance, matrix.c_str())});
}

py::dtype sighting_type() {
  using Record = Sighting;
  return dtype_of<Record>({EXABRAGG_FIELD(photons, "f4"), EXABRAGG_FIELD(noise, "f4"),
                           EXABRAGG_FIELD(noise_per_photon, "f4"), EXABRAGG_FIELD(intensity, "f4"),
                           EXABRAGG_FIELD(relative_variance, "f4")});
}

py::dtype predicted_type() {
  using Record = PredictedSpot;
  return dtype_of<Record>({EXABRAGG_FIELD(unit_photons, "f4"), EXABRAGG_FIELD(partiality, "f4"),
                           EXABRAGG_FIELD(relative_variance, "f4")});
}

py::dtype curve_sums_type() {
  using Record = CurveSums;
  const std::string vector = vector_of(correction_count);
  const std::string matrix = matrix_of(correction_count);
  return dtype_of<Record>(
      {EXABRAGG_FIELD(gradient, vector.c_str()), EXABRAGG_FIELD(curvature, matrix.c_str())});
}

/// A new array, and its records for a kernel to fill.
template <class Record> struct Output {
  Output(const py::dtype& type, std::size_t count)
      : array(type, std::array{count}), records(static_cast<Record*>(array.mutable_data()), count) {
  }

  py::array array;
  std::span<Record> records;
};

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

std::tuple<py::array, py::array, py::array>
evaluated(SpotSet& set, const Array<std::int32_t>& lattices, const py::array& variables,
          const py::array& trials, const py::array& blocks, bool with_derivatives, float blend,
          bool with_rockings, const WingWeights& wings, bool by_wings) {
  const Request request{records<std::int32_t>(lattices),
                        rows<Variables>(variables, variables_type()),
                        rows<Trial>(trials, trial_type()),
                        rows<Block>(blocks, block_type()),
                        blend,
                        with_derivatives,
                        wings,
                        by_wings};
  const std::size_t count = with_derivatives ? 0 : request.trials.size();
  const Output<Sums> sums(sums_type(), request.blocks.size());
  const Output<MeasuredSpot> measured(measured_type(), count);
  const Output<Rocking> rockings(rocking_type(), with_rockings ? count : 0);
  {
    const ReleasedGil released;
    set.evaluate(request, sums.records, measured.records, rockings.records);
  }
  return {sums.array, measured.array, rockings.array};
}

py::array_t<float> modelled(SpotSet& set, int spot, int count) {
  std::vector<float> photons;
  {
    const ReleasedGil released;
    photons = set.modelled(spot, count);
  }
  return py::array_t<float>(std::ssize(photons), photons.data());
}

Curves curves_of(const py::array& curves, const py::array& parts, const py::array& spots) {
  return {rows<Curve>(curves, curve_type()), rows<CurvePart>(parts, curve_part_type()),
          rows<Rocking>(spots, rocking_type())};
}

py::array predicted_spots(const py::array& curves, const py::array& parts, const py::array& spots) {
  const Curves all = curves_of(curves, parts, spots);
  const Output<PredictedSpot> predicted(predicted_type(), all.spots.size());
  {
    const ReleasedGil released;
    predict(all, predicted.records);
  }
  return predicted.array;
}

py::array curve_sums(const py::array& curves, const py::array& parts, const py::array& spots,
                     const py::array& sightings) {
  const Curves all = curves_of(curves, parts, spots);
  const auto seen = rows<Sighting>(sightings, sighting_type());
  const Output<CurveSums> sums(curve_sums_type(), all.curves.size());
  {
    const ReleasedGil released;
    add_up(all, seen, sums.records);
  }
  return sums.array;
}

} // namespace

void bind_refinement(py::module_& module) {
  module.attr("SPOT") = spot_type();
  module.attr("VARIABLES") = variables_type();
  module.attr("TRIAL") = trial_type();
  module.attr("BLOCK") = block_type();
  module.attr("MEASURED_SPOT") = measured_type();
  module.attr("WING_COUNT") = wing_count;
  module.attr("ROCKING") = rocking_type();
  module.attr("CORRECTIONS") = corrections_type();
  module.attr("CURVE_PART") = curve_part_type();
  module.attr("CURVE") = curve_type();
  module.attr("SIGHTING") = sighting_type();
  module.def("predicted_spots", predicted_spots, "curves"_a, "parts"_a, "spots"_a,
             "What the corrected rocking curves give each spot.");
  module.def("curve_sums", curve_sums, "curves"_a, "parts"_a, "spots"_a, "sightings"_a,
             "The gradient and curvature of each lattice's loss, by its corrections.");
  module.def(
      "free_bytes", [] { return device::compute(device::free_bytes); }, WithoutGil(),
      "The memory that can still be had on the device.");
  py::class_<SpotSet>(module, "SpotSet", "The boxes of many stills' spots, on the device.")
      .def(py::init(&make_set), "detector"_a, "stills"_a, "spots"_a, "photons"_a,
           "read_noise_photons"_a)
      .def("move_panels", &SpotSet::move_panels, "moved"_a, WithoutGil(),
           "Takes the places of the panels from this detector.")
      .def("evaluate", evaluated, "lattices"_a, "variables"_a, "trials"_a, "blocks"_a,
           "with_derivatives"_a, "blend"_a, "with_rockings"_a = false, "wings"_a = WingWeights{},
           "by_wings"_a = false,
           "Each block's loss with its derivatives, or else with each trial's measurement.")
      .def("overlapped", &SpotSet::overlapped, "The spots whose boxes overlap another.")
      .def("modelled", modelled, "spot"_a, "count"_a = 1,
           "The fitted photons of a spot and its neighbours, in each pixel of some boxes.");
}

} // namespace exabragg::python
