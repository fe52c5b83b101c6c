// Vectors and matrices as Python sequences, and NumPy arrays as spans.
#pragma once

#include "simtbx/model/linear.hpp"

#include <pybind11/complex.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <span>

namespace exabragg::python {

template <class T>
using Array = pybind11::array_t<T, pybind11::array::c_style | pybind11::array::forcecast>;

/// The array's numbers as records, each a plain struct of such numbers.
template <class Record, class T> std::span<const Record> records(const Array<T>& array) {
  return {reinterpret_cast<const Record*>(array.data()),
          static_cast<std::size_t>(array.nbytes()) / sizeof(Record)};
}

template <class Record, class T> std::vector<Record> copy_records(const Array<T>& array) {
  const auto all = records<Record>(array);
  return {all.begin(), all.end()};
}

/// Converts a struct of x, y and z from and to a sequence of three.
template <class Triple> struct TripleCaster {
  using Parts = std::array<decltype(Triple::x), 3>;
  PYBIND11_TYPE_CASTER(Triple, pybind11::detail::make_caster<Parts>::name);

  bool load(pybind11::handle source, bool convert) {
    pybind11::detail::make_caster<Parts> caster;
    if (!caster.load(source, convert)) {
      return false;
    }
    const Parts& parts = caster;
    value = {parts[0], parts[1], parts[2]};
    return true;
  }
  static pybind11::handle cast(const Triple& triple, pybind11::return_value_policy /*policy*/,
                               pybind11::handle /*parent*/) {
    return pybind11::make_tuple(triple.x, triple.y, triple.z).release();
  }
};

} // namespace exabragg::python

namespace pybind11::detail {
template <> struct type_caster<exabragg::Vec3> : exabragg::python::TripleCaster<exabragg::Vec3> {};
template <> struct type_caster<exabragg::Mat3> : exabragg::python::TripleCaster<exabragg::Mat3> {};
} // namespace pybind11::detail
