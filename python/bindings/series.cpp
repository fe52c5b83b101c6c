#include "simtbx/model/experiment/series.hpp"

#include "python/bindings/experiment.hpp"
#include "python/bindings/parameters.hpp"
#include "simtbx/model/experiment/exposure.hpp"

#include <variant>

namespace py = pybind11;
using namespace py::literals;

namespace exabragg::python {
namespace {

namespace ex = experiment;
using Resolvers = std::vector<const ex::Resolver*>;

/// A stream as numpy.random.Generator takes one: with a lock, and a capsule of the bitgen_t that
/// NumPy's "C API for random" documents.
struct BitGenerator {
  struct Interface {
    void* state;
    std::uint64_t (*next_uint64)(void*);
    std::uint32_t (*next_uint32)(void*);
    double (*next_double)(void*);
    std::uint64_t (*next_raw)(void*);
  };

  ex::Random random;
  Interface interface{};
  py::object lock{};

  py::capsule capsule() {
    constexpr auto bits = [](void* state) { return static_cast<ex::Random*>(state)->bits(); };
    interface = {&random, bits,
                 [](void* state) {
                   return static_cast<std::uint32_t>(static_cast<ex::Random*>(state)->bits());
                 },
                 [](void* state) { return static_cast<ex::Random*>(state)->uniform(); }, bits};
    return py::capsule(&interface, "BitGenerator");
  }
};

/// The caller keeps `function` alive. A strong reference here would hide a cycle through it from
/// Python's collector, and so leak the series.
std::function<py::object(const ex::Random&)> weakly(const py::function& function) {
  return [reference = py::weakref(py::handle(function))](const ex::Random& random) {
    return reference()(BitGenerator{random});
  };
}

void bind_random(py::module_& module) {
  py::class_<BitGenerator>(module, "Philox", "One of a series' random streams.")
      .def_property_readonly("capsule", &BitGenerator::capsule)
      .def_property_readonly("lock",
                             [](BitGenerator& self) {
                               if (!self.lock) {
                                 self.lock = py::module_::import("threading").attr("RLock")();
                               }
                               return self.lock;
                             })
      .def("random_raw", [](BitGenerator& self) { return self.random.bits(); })
      .def(
          "spawn",
          [](BitGenerator& self, std::size_t count) {
            py::list children;
            while (children.size() < count) {
              children.append(BitGenerator{self.random.split()});
            }
            return children;
          },
          "n_children"_a);
}

ex::Shots
shots_of(const py::dict& settings, bool random_orientation,
         std::map<std::string, ex::Variable> variables,
         const std::optional<std::variant<py::function, std::vector<ex::Spectrum>>>& spectra,
         std::vector<ex::Record> records, bool is_numbered) {
  auto shots = parameters_from<ex::Shots>(settings);
  if (random_orientation) {
    shots.orientation = ex::at_random;
  }
  shots.variables = std::move(variables);
  if (const auto* make = spectra ? std::get_if<py::function>(&*spectra) : nullptr) {
    shots.spectrum = [call = weakly(*make)](const ex::Random& random, std::int64_t) {
      return call(random).cast<ex::Spectrum>();
    };
  } else if (spectra) {
    shots.spectrum = ex::in_turn(std::get<1>(*spectra));
  }
  shots.records = std::move(records);
  shots.is_numbered = is_numbered;
  return shots;
}

void bind_keys(py::module_& module) {
  declare<ex::Shots>(module, "Shots");
  module.def("variable_forms", ex::variable_forms, "backgrounds"_a, "structures"_a);
  py::class_<ex::Variable>(module, "Variable", "How one key of a series varies.")
      .def(py::init([](const py::str& kind, const std::vector<std::vector<double>>& values,
                       std::optional<std::vector<double>> weights) {
             return ex::Variable{from_python<ex::Variable::Kind>(kind),
                                 std::vector<ex::Numbers>(values.begin(), values.end()),
                                 std::move(weights)};
           }),
           "kind"_a, "values"_a, "weights"_a)
      .def_static(
          "drawn_by",
          [](const py::function& draw) {
            return ex::Variable::drawn_by([call = weakly(draw)](const ex::Random& random) {
              return ex::Numbers(call(random).cast<std::vector<double>>());
            });
          },
          "draw"_a, "The caller must keep the function alive.");
  py::class_<ex::Record>(module, "Record", "The models of one measured image.")
      .def(py::init<double, Vec3, Mat3, std::optional<double>, std::optional<double>,
                    std::optional<Vec3>>(),
           "energy_eV"_a, "direction"_a, "cell_A"_a, "domain_size_A"_a, "mosaic_spread_deg"_a,
           "detector_shift_mm"_a);
  py::class_<ex::Shots>(module, "Shots", "The caller must keep a function of spectra alive.")
      .def(py::init(&shots_of), "settings"_a, "random_orientation"_a, "variables"_a, "spectra"_a,
           "records"_a, "is_numbered"_a);
}

py::dict columns_of(const ex::Variation& variation, const std::vector<const ex::Shot*>& shots,
                    const Resolvers& resolvers) {
  ex::Labels labels;
  for (std::size_t i = 0; i < shots.size(); ++i) {
    labels.add(*shots[i], variation, *resolvers.at(i));
  }
  py::dict columns;
  for (const ex::Label& label : labels.all()) {
    std::vector<std::size_t> shape{shots.size()};
    std::ranges::copy(label.shape, std::back_inserter(shape));
    const auto put = [&]<class T>(Array<T> column) {
      std::ranges::transform(label.values, column.mutable_data(),
                             [](double value) { return static_cast<T>(value); });
      columns[py::cast(label.name)] = std::move(column);
    };
    label.is_whole ? put(Array<std::int64_t>(shape)) : put(Array<double>(shape));
  }
  return columns;
}

} // namespace

void bind_series(py::module_& module) {
  bind_random(module);
  bind_keys(module);
  using ex::Variation;
  py::class_<Variation>(module, "Variation", "Draws the shots of a series.")
      .def(py::init<ex::Shot, ex::Shots, const ex::Detector&, std::size_t>(), "typical"_a,
           "shots"_a, "detector"_a, "structures"_a)
      .def("count", &Variation::count)
      .def("is_sweep", &Variation::is_sweep)
      .def("moves_detector", &Variation::moves_detector)
      .def("changes_energy", &Variation::changes_energy)
      .def("changes_cell", &Variation::changes_cell)
      .def("varies", &Variation::varies, "name"_a)
      .def("noise_of", &Variation::noise_of, "number"_a)
      .def("structure_of", &Variation::structure_of, "number"_a)
      .def("draw", &ex::Series::draw_settled, "number"_a, "resolver"_a)
      .def("labels", columns_of, "shots"_a, "resolvers"_a, "Each has a row for each shot.");
  module.def(
      "part_of",
      [](ex::Shot shot, const ex::Detector& detector, bool is_background,
         std::optional<double> threshold) {
        shot.number = ex::exposure_number(shot);
        is_background ? shot.lattices.clear() : shot.backgrounds.clear();
        Shot part = ex::resolved(shot, detector);
        const Noise outline{.point_spread = part.noise.value_or(Noise{}).point_spread,
                            .threshold = threshold};
        part.noise = threshold ? std::optional(outline) : std::nullopt;
        return part;
      },
      "shot"_a, "detector"_a, "is_background"_a, "threshold"_a,
      "A settled shot's backgrounds alone, or else its lattices. They give photons or, with a "
      "threshold, a mask of the pixels that reach it after the shot's point spread.");
}

} // namespace exabragg::python
