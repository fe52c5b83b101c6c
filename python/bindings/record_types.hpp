// Describes structs to NumPy, so that Python reaches their members by name.
#pragma once

#include <pybind11/numpy.h>

#include <cstddef>

/// The Field of a member of the type that is named Record.
#define EXABRAGG_FIELD(name, format) {#name, format, offsetof(Record, name)}

namespace exabragg::python {

struct Field {
  const char* name;
  const char* format;
  std::size_t offset;
};

template <class Struct> pybind11::dtype dtype_of(const std::vector<Field>& fields) {
  pybind11::list names;
  pybind11::list formats;
  pybind11::list offsets;
  for (const Field& field : fields) {
    names.append(field.name);
    formats.append(field.format);
    offsets.append(field.offset);
  }
  return {names, formats, offsets, sizeof(Struct)};
}

} // namespace exabragg::python
