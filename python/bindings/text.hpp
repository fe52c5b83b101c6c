// Messages between C++ and Python. They may quote a file's name, which need not be valid UTF-8.
#pragma once

#include <pybind11/pybind11.h>

#include <string>

namespace exabragg::python {

inline std::string encoded(const pybind11::str& text) {
  return pybind11::bytes(text.attr("encode")("utf-8", "surrogateescape"));
}

inline pybind11::str decoded(const std::string& text) {
  return pybind11::bytes(text).attr("decode")("utf-8", "surrogateescape");
}

} // namespace exabragg::python
