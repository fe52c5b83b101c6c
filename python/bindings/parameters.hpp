// Declared parameters from and to Python, by name. The package checks a value's form before it gets
// here, and gives numbers in their full shape.
#pragma once

#include "python/bindings/casters.hpp"
#include "python/bindings/text.hpp"
#include "simtbx/model/experiment/forms.hpp"
#include "simtbx/model/profile.hpp"

namespace exabragg::python {

template <experiment::Numeric T> auto array_of(const T& value) {
  const auto numbers = experiment::numbers_of(value);
  std::vector<int> shape = experiment::Layout<T>::shape();
  if constexpr (experiment::is_a<T, std::vector>) {
    shape[0] = static_cast<int>(value.size());
  }
  Array<std::conditional_t<std::integral<experiment::ScalarOf<T>>, std::int64_t, double>> array(
      shape);
  std::ranges::copy(numbers, array.mutable_data());
  return array;
}

template <class T> pybind11::object to_python(const T& value) {
  using namespace experiment;
  if constexpr (is_a<T, std::optional>) {
    return value ? to_python(*value) : pybind11::none();
  } else if constexpr (is_a<T, Or>) {
    return value.given ? to_python(*value.given) : pybind11::cast(word_of<T>);
  } else if constexpr (std::is_enum_v<T>) {
    return pybind11::cast(names_of<T>[static_cast<std::size_t>(value)]);
  } else if constexpr (std::same_as<T, BeamProfile>) {
    if (value.kind() == BeamProfile::Kind::picture) {
      return Array<double>(value.shape(), value.values().data());
    }
    return pybind11::cast(value.kind() == BeamProfile::Kind::uniform ? "uniform" : "gaussian");
  } else if constexpr (Numeric<T> && !std::is_arithmetic_v<T>) {
    return array_of(value);
  } else {
    return pybind11::cast(value, pybind11::return_value_policy::copy);
  }
}

template <class T> T from_python(pybind11::handle given) {
  using namespace experiment;
  if constexpr (is_a<T, std::optional>) {
    return given.is_none() ? T{} : T{from_python<typename T::value_type>(given)};
  } else if constexpr (is_a<T, Or>) {
    T value;
    if (!pybind11::isinstance<pybind11::str>(given) || !given.equal(pybind11::cast(word_of<T>))) {
      value.given = from_python<decltype(value.given)>(given);
    }
    return value;
  } else if constexpr (std::is_enum_v<T>) {
    const auto found = std::ranges::find(names_of<T>, given.cast<std::string_view>());
    if (found == names_of<T>.end()) {
      throw pybind11::key_error(given.cast<std::string>());
    }
    return static_cast<T>(found - names_of<T>.begin());
  } else if constexpr (std::same_as<T, BeamProfile>) {
    if (pybind11::isinstance<pybind11::str>(given)) {
      return given.cast<std::string_view>() == "gaussian" ? BeamProfile::gaussian()
                                                          : BeamProfile::uniform();
    }
    const auto picture = given.cast<Array<double>>();
    return BeamProfile::picture(picture.shape(0), picture.shape(1), records<double>(picture));
  } else if constexpr (std::same_as<T, std::string>) {
    return encoded(pybind11::str(given));
  } else if constexpr (Numeric<T> && !std::is_arithmetic_v<T>) {
    return from_numbers<T>(records<ScalarOf<T>>(given.cast<Array<ScalarOf<T>>>()));
  } else {
    return given.cast<T>();
  }
}

/// What `given` lacks keeps its default.
template <class Parameters> Parameters parameters_from(const pybind11::dict& given) {
  Parameters parameters;
  for (const auto& entry : given) {
    const auto wanted = entry.first.template cast<std::string_view>();
    bool is_known = false;
    experiment::Declaration<Parameters>::each(
        parameters, [&]<class T>(std::string_view name, T& member, const experiment::Rule& = {}) {
          if (name == wanted) {
            member = from_python<T>(entry.second);
            is_known = true;
          }
        });
    if (!is_known) {
      throw pybind11::key_error(std::string(wanted));
    }
  }
  return parameters;
}

template <class Parameters>
pybind11::object parameter_of(const Parameters& parameters, std::string_view wanted) {
  pybind11::object found;
  experiment::Declaration<Parameters>::each(
      parameters, [&](std::string_view name, const auto& member, const experiment::Rule& = {}) {
        if (name == wanted) {
          found = to_python(member);
        }
      });
  if (!found) {
    throw pybind11::key_error(std::string(wanted));
  }
  return found;
}

/// What Python knows of a struct of parameters.
struct Declared {
  std::string_view table;
  std::vector<experiment::Form> forms;
  pybind11::object (*default_of)(std::string_view name);
};

/// Enters the struct into the module's DECLARATIONS.
template <class Parameters> void declare(pybind11::module_& module, const char* kind) {
  module.attr("DECLARATIONS")[kind] =
      Declared{experiment::Declaration<Parameters>::table, experiment::forms_of<Parameters>(),
               [](std::string_view name) { return parameter_of(Parameters{}, name); }};
}

} // namespace exabragg::python
