// The little of HDF5's C API that the writers need, with owned handles and exceptions.
// A failure throws std::system_error, with the system's reason where there is one.
// HDF5 is seldom built for threads: use this from one thread at a time.
#pragma once

#include "simtbx/model/linear.hpp"

#include <hdf5.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace exabragg::io::hdf5 {

using Extent = std::vector<hsize_t>;

/// Throws if `status`, the result of an HDF5 call, is negative.
void check(std::int64_t status);

/// Owns an identifier of any kind.
class Handle {
public:
  explicit Handle(hid_t id) : id_(id) { check(id); }
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Handle& operator=(Handle&&) = delete;
  ~Handle();

  [[nodiscard]] hid_t id() const { return id_; }
  /// Unlike the destructor, this reports data that could not be written.
  void close();

private:
  hid_t id_;
};

/// A box of elements in an array of `extent`, or all of them.
Handle dataspace(const Extent& extent);
Handle dataspace(const Extent& extent, const Extent& start, const Extent& count);

/// A group or a dataset.
class Object : public Handle {
public:
  using Handle::Handle;

  const Object& attribute(const char* name, const std::string& text) const;
  const Object& attribute(const char* name, Vec3 vector) const;
};

class Dataset : public Object {
public:
  using Object::Object;

  [[nodiscard]] Extent extent() const;
  void resize(const Extent& extent) const;
  void write(const Extent& start, const Extent& count, hid_t type, const void* values) const;
};

/// A group, or a file's root group.
class Group : public Object {
public:
  using Object::Object;

  /// Opens the group `name`, or makes it with this NeXus class.
  [[nodiscard]] Group group(const std::string& name, const std::string& nx_class) const;
  [[nodiscard]] Dataset open(const char* name) const;
  Dataset create(const char* name, hid_t type, const Handle& space,
                 hid_t properties = H5P_DEFAULT) const;

  Dataset write(const char* name, const std::string& text) const;
  Dataset write(const char* name, double number) const;
  Dataset write(const char* name, std::int64_t number) const;
  Dataset write(const char* name, std::span<const double> numbers, const Extent& extent) const;
  Dataset write(const char* name, std::span<const std::int64_t> numbers) const;

private:
  Dataset write(const char* name, hid_t type, const Extent& extent, const void* values) const;
};

enum class Access : std::uint8_t { read, update, create };

/// Takes no lock, which many cluster file systems lack: the caller must be the only writer.
Group open_file(const std::filesystem::path& path, Access access);

} // namespace exabragg::io::hdf5
