#include "python/bindings/prediction.hpp"

#include "python/bindings/casters.hpp"
#include "python/bindings/gil.hpp"
#include "simtbx/model/prediction.hpp"

namespace py = pybind11;
using namespace py::literals;

namespace exabragg::python {
namespace {

constexpr std::size_t columns = 10;
static_assert(sizeof(PredictedSpot) == columns * sizeof(int));

Array<int> spot_rows(const Shot& shot, const Detector& detector) {
  std::vector<PredictedSpot> spots;
  {
    const ReleasedGil released;
    spots = predict_spots(shot, detector);
  }
  return Array<int>({spots.size(), columns}, reinterpret_cast<const int*>(spots.data()));
}

} // namespace

void bind_prediction(py::module_& module) {
  module.def("predict_spots", spot_rows, "shot"_a, "detector"_a,
             "Rows of lattice, h, k, l, passage and a box.");
}

} // namespace exabragg::python
