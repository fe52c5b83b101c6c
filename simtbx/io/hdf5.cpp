#include "simtbx/io/hdf5.hpp"

#include <array>
#include <cerrno>
#include <system_error>

namespace exabragg::io::hdf5 {

namespace {

std::string innermost_error() {
  std::string message = "HDF5";
  const auto keep_first = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) {
      static_cast<std::string*>(text)->append(": ").append(error->desc);
    }
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &message);
  return message;
}

/// Of variable length: h5py gives any other attribute as bytes, on which dxtbx fails.
Handle text_type() {
  Handle type(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(type.id(), H5T_VARIABLE));
  check(H5Tset_cset(type.id(), H5T_CSET_UTF8));
  return type;
}

void write_attribute(const Object& owner, const char* name, hid_t type, const Extent& extent,
                     const void* values) {
  const Handle attribute(
      H5Acreate2(owner.id(), name, type, dataspace(extent).id(), H5P_DEFAULT, H5P_DEFAULT));
  check(H5Awrite(attribute.id(), type, values));
}

/// HDF5's own limits let a growing file's caches take 1 kB for each frame, up to 13 MB or more.
/// Appending needs only the last nodes of each index, and the last row of chunks.
void limit_caches(const Handle& access) {
  constexpr std::size_t metadata_bytes = 64 << 10; // As stored. In memory it is several times that.
  constexpr std::size_t chunk_bytes = 256 << 10;   // For each dataset.
  H5AC_cache_config_t metadata{};
  metadata.version = H5AC__CURR_CACHE_CONFIG_VERSION;
  check(H5Pget_mdc_config(access.id(), &metadata));
  metadata.min_size = metadata.initial_size = metadata.max_size = metadata_bytes;
  check(H5Pset_mdc_config(access.id(), &metadata));
  std::size_t slots = 0;
  double preemption = 0;
  check(H5Pget_cache(access.id(), nullptr, &slots, nullptr, &preemption));
  check(H5Pset_cache(access.id(), 0, slots, chunk_bytes, preemption));
}

} // namespace

void check(std::int64_t status) {
  const int reason = std::exchange(errno, 0);
  if (status < 0) {
    throw std::system_error(reason == 0 ? EIO : reason, std::generic_category(), innermost_error());
  }
}

Handle::~Handle() {
  if (id_ >= 0) {
    H5Idec_ref(id_);
  }
}

void Handle::close() { check(H5Idec_ref(std::exchange(id_, H5I_INVALID_HID))); }

Handle dataspace(const Extent& extent) {
  return Handle(H5Screate_simple(static_cast<int>(extent.size()), extent.data(), nullptr));
}

Handle dataspace(const Extent& extent, const Extent& start, const Extent& count) {
  Handle space = dataspace(extent);
  check(H5Sselect_hyperslab(space.id(), H5S_SELECT_SET, start.data(), nullptr, count.data(),
                            nullptr));
  return space;
}

const Object& Object::attribute(const char* name, const std::string& text) const {
  const std::array texts{text.c_str()};
  write_attribute(*this, name, text_type().id(), {}, static_cast<const void*>(texts.data()));
  return *this;
}

const Object& Object::attribute(const char* name, Vec3 vector) const {
  const std::array numbers{vector.x, vector.y, vector.z};
  write_attribute(*this, name, H5T_NATIVE_DOUBLE, {3}, numbers.data());
  return *this;
}

Extent Dataset::extent() const {
  const Handle space(H5Dget_space(id()));
  Extent extent(H5S_MAX_RANK);
  const int rank = H5Sget_simple_extent_dims(space.id(), extent.data(), nullptr);
  check(rank);
  extent.resize(static_cast<std::size_t>(rank));
  return extent;
}

void Dataset::resize(const Extent& extent) const { check(H5Dset_extent(id(), extent.data())); }

void Dataset::write(const Extent& start, const Extent& count, hid_t type,
                    const void* values) const {
  check(H5Dwrite(id(), type, dataspace(count).id(), dataspace(extent(), start, count).id(),
                 H5P_DEFAULT, values));
}

Group Group::group(const std::string& name, const std::string& nx_class) const {
  const htri_t exists = H5Lexists(id(), name.c_str(), H5P_DEFAULT);
  check(exists);
  if (exists > 0) {
    return Group(H5Gopen2(id(), name.c_str(), H5P_DEFAULT));
  }
  Group made(H5Gcreate2(id(), name.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  made.attribute("NX_class", nx_class);
  return made;
}

Dataset Group::open(const char* name) const { return Dataset(H5Dopen2(id(), name, H5P_DEFAULT)); }

Dataset Group::create(const char* name, hid_t type, const Handle& space, hid_t properties) const {
  return Dataset(H5Dcreate2(id(), name, type, space.id(), H5P_DEFAULT, properties, H5P_DEFAULT));
}

Dataset Group::write(const char* name, hid_t type, const Extent& extent, const void* values) const {
  Dataset dataset = create(name, type, dataspace(extent));
  check(H5Dwrite(dataset.id(), type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
  return dataset;
}

Dataset Group::write(const char* name, const std::string& text) const {
  const std::array texts{text.c_str()};
  return write(name, text_type().id(), {}, static_cast<const void*>(texts.data()));
}

Dataset Group::write(const char* name, double number) const {
  return write(name, H5T_NATIVE_DOUBLE, {}, &number);
}

Dataset Group::write(const char* name, std::int64_t number) const {
  return write(name, H5T_NATIVE_INT64, {}, &number);
}

Dataset Group::write(const char* name, std::span<const double> numbers,
                     const Extent& extent) const {
  return write(name, H5T_NATIVE_DOUBLE, extent, numbers.data());
}

Dataset Group::write(const char* name, std::span<const std::int64_t> numbers) const {
  return write(name, H5T_NATIVE_INT64, {numbers.size()}, numbers.data());
}

Group open_file(const std::filesystem::path& path, Access access) {
  // HDF5's clean-up at exit crashes on a file that it once failed to close, as on a full disk.
  H5dont_atexit();
  check(H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr));
  const Handle properties(H5Pcreate(H5P_FILE_ACCESS));
  check(H5Pset_file_locking(properties.id(), false, true));
  // Values that waited in this buffer would be written by a destructor, which cannot report.
  check(H5Pset_sieve_buf_size(properties.id(), 0));
  if (access == Access::create) {
    limit_caches(properties);
    return Group(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, properties.id()));
  }
  const unsigned flags = access == Access::read ? H5F_ACC_RDONLY : H5F_ACC_RDWR;
  return Group(H5Fopen(path.c_str(), flags, properties.id()));
}

} // namespace exabragg::io::hdf5
