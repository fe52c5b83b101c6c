// Lists of records are arrays with a row of numbers for each.
#include "python/bindings/rays.hpp"

#include "python/bindings/casters.hpp"
#include "simtbx/refine/rays.hpp"

namespace py = pybind11;
using namespace py::literals;

namespace exabragg::python {
namespace {

using namespace refine;

template <class Record> Array<double> rows_of(const std::vector<Record>& all) {
  return Array<double>({all.size(), sizeof(Record) / sizeof(double)},
                       reinterpret_cast<const double*>(all.data()));
}

} // namespace

void bind_rays(py::module_& module) {
  module.def(
      "turned_spots",
      [](const Detector& detector, const Array<double>& stills, const Array<int>& panels,
         const Array<double>& g) {
        return rows_of(turned_spots(detector, records<StillGeometry>(stills), records<int>(panels),
                                    records<Vec3>(g)));
      },
      "detector"_a, "stills"_a, "panels"_a, "g"_a,
      "Rows of fast, slow, the excess and Δψ, for stills as rows of shift, beam, λ and 1/μ.");
  module.def(
      "entrances",
      [](const Detector& detector, const Array<double>& shifts_mm, const Array<int>& panels,
         const Array<double>& places_px, const Array<double>& parallaxes) {
        return rows_of(entrances(detector, records<Vec3>(shifts_mm), records<int>(panels),
                                 records<Place>(places_px), records<Parallax>(parallaxes)));
      },
      "detector"_a, "shifts_mm"_a, "panels"_a, "places_px"_a, "parallaxes"_a,
      "Rows of fast and slow in mm on the panel's face, and the ray's direction, as in dxtbx.");
  module.def(
      "pixel_views",
      [](const Detector& detector, const Beam& beam, Vec3 shift_mm, const Array<int>& panels,
         const Array<double>& places_px) {
        return rows_of(
            pixel_views(detector, beam, shift_mm, records<int>(panels), records<Place>(places_px)));
      },
      "detector"_a, "beam"_a, "shift_mm"_a, "panels"_a, "places_px"_a,
      "Rows of the solid angle, the polarization factor, 2θ and the azimuth.");
}

} // namespace exabragg::python
