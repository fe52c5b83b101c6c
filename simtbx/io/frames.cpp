#include "simtbx/io/frames.hpp"

#include "simtbx/io/hdf5.hpp"
#include "simtbx/model/error.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <optional>
#include <regex>
#include <system_error>

namespace exabragg::io {

using namespace hdf5;

namespace {

/// A dataset with a row for each frame.
struct Column {
  const char* path;
  double fill; ///< Where a spectrum is shorter than others, or a source has gone.
  bool holds_wavelength;
};
constexpr Column pixels{"/entry/data/data", -1, false};
constexpr Column wavelength{"/entry/instrument/beam/incident_wavelength", 1, true};
constexpr Column spectrum{"/entry/instrument/beam/spectrum", 1, true};
constexpr Column weights{"/entry/instrument/beam/spectrum_weights", 0, false};

constexpr H5Z_filter_t bitshuffle_filter = 32008;

Group create_file(const std::filesystem::path& path) {
  Group file = open_file(path, Access::create);
  const Group entry = file.group("entry", "NXentry");
  entry.group("data", "NXdata").attribute("signal", "data");
  (void)entry.group("instrument", "NXinstrument").group("beam", "NXbeam");
  return file;
}

Dataset create_column(const Group& file, const Column& column, hid_t type, const Handle& space,
                      const Handle& properties) {
  check(H5Pset_fill_value(properties.id(), H5T_NATIVE_DOUBLE, &column.fill));
  Dataset dataset = file.create(column.path, type, space, properties.id());
  if (column.holds_wavelength) {
    dataset.attribute("units", "angstrom");
  }
  if (&column == &wavelength) {
    dataset.attribute("variant", "spectrum");
  }
  return dataset;
}

/// An empty dataset that can grow along every axis.
Dataset create_growing(const Group& file, const Column& column, hid_t type, const Extent& chunk,
                       const Handle& properties = Handle(H5Pcreate(H5P_DATASET_CREATE))) {
  const int rank = static_cast<int>(chunk.size());
  check(H5Pset_chunk(properties.id(), rank, chunk.data()));
  const Extent empty(chunk.size(), 0);
  const Extent unlimited(chunk.size(), H5S_UNLIMITED);
  const Handle space(H5Screate_simple(rank, empty.data(), unlimited.data()));
  return create_column(file, column, type, space, properties);
}

/// While this lives HDF5 loads no plug-in. We need none, and one built for another HDF5 can crash.
class NoPlugins {
public:
  NoPlugins() {
    check(H5PLget_loading_state(&before_));
    check(H5PLset_loading_state(0));
  }
  NoPlugins(const NoPlugins&) = delete;
  NoPlugins& operator=(const NoPlugins&) = delete;
  ~NoPlugins() { H5PLset_loading_state(before_); }

private:
  unsigned before_ = 0;
};

void set_filters(const Handle& properties, Compression compression, hid_t type) {
  if (compression == Compression::gzip) {
    check(H5Pset_shuffle(properties.id()));
    check(H5Pset_deflate(properties.id(), 1));
  } else if (compression == Compression::bitshuffle) {
    // Version, element size, default block size, LZ4. A registered filter adds the first three.
    const std::array<unsigned, 5> all{0, 4, static_cast<unsigned>(H5Tget_size(type)), 0, 2};
    const auto values = std::span(all).subspan(H5Zfilter_avail(bitshuffle_filter) > 0 ? 3 : 0);
    check(H5Pset_filter(properties.id(), bitshuffle_filter, H5Z_FLAG_OPTIONAL, values.size(),
                        values.data()));
  }
}

hid_t stored_type(PixelType type) {
  const std::array types{H5T_NATIVE_INT32, H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE};
  return types.at(static_cast<std::size_t>(type));
}

Dataset create_pixels(const Group& file, std::span<const std::int64_t> shape, PixelType type,
                      Compression compression) {
  const hid_t stored = stored_type(type);
  Extent chunk{1};
  Extent extent{0};
  for (const std::int64_t length : shape) {
    extent.push_back(static_cast<hsize_t>(length));
    chunk.push_back(std::max<hsize_t>(extent.back(), 1));
  }
  const NoPlugins no_plugins;
  const Handle properties(H5Pcreate(H5P_DATASET_CREATE));
  set_filters(properties, compression, stored);
  Dataset dataset = create_growing(file, pixels, stored, chunk, properties);
  dataset.resize(extent);
  return dataset;
}

/// A beam by rising energy, with the sources of one wavelength added up.
struct Spectrum {
  std::vector<double> wavelengths_A;
  std::vector<double> weights; ///< They sum to 1.
  double at_mean_energy_A = 0;

  explicit Spectrum(const Beam& beam) {
    std::map<double, double, std::greater<>> channels;
    double total = 0;
    for (std::size_t source = 0; source < beam.wavelengths_A.size(); ++source) {
      channels[beam.wavelengths_A[source]] += beam.weight(source);
      total += beam.weight(source);
    }
    double mean_inverse = 0;
    for (const auto& [length, weight] : channels) {
      wavelengths_A.push_back(length);
      weights.push_back(weight / total);
      mean_inverse += weight / total / length;
    }
    at_mean_energy_A = channels.size() == 1 ? wavelengths_A.front() : 1 / mean_inverse;
  }
};

void append_row(const Dataset& dataset, std::span<const double> row) {
  const Extent before = dataset.extent();
  dataset.resize({before[0] + 1, std::max<hsize_t>(before[1], row.size())});
  dataset.write({before[0], 0}, {1, row.size()}, H5T_NATIVE_DOUBLE, row.data());
}

/// What one source holds of a column.
struct Stored {
  Extent extent;
  Handle type;
};

Stored inspect(const std::filesystem::path& path, const Column& column) {
  try {
    const Group file = open_file(path, Access::read);
    const Dataset dataset = file.open(column.path);
    return {dataset.extent(), Handle(H5Dget_type(dataset.id()))};
  } catch (const std::system_error& error) {
    detail::refuse(path.string(), " is damaged (", error.what(), "): delete it, and resume");
  }
}

void link_column(const Group& master, const std::filesystem::path& folder, const Column& column,
                 std::span<const FrameSource> sources) {
  std::vector<Stored> stored;
  Extent whole;
  for (const FrameSource& source : sources) {
    const Stored& next = stored.emplace_back(inspect(folder / source.path, column));
    whole.resize(stored.front().extent.size());
    if (next.extent.size() != whole.size() || std::cmp_less(next.extent[0], source.end) ||
        H5Tequal(next.type.id(), stored.front().type.id()) <= 0) {
      detail::refuse((folder / source.path).string(),
                     " does not hold the frames that its name says: delete it, and resume");
    }
    whole[0] += static_cast<hsize_t>(source.end - source.begin);
    for (std::size_t axis = 1; axis < whole.size(); ++axis) {
      whole[axis] = std::max(whole[axis], next.extent[axis]);
    }
  }
  const Handle properties(H5Pcreate(H5P_DATASET_CREATE));
  const std::regex percent("%"); // HDF5 reads a source's name as a pattern.
  Extent to(whole.size(), 0);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    Extent from(whole.size(), 0);
    from[0] = static_cast<hsize_t>(sources[i].begin);
    Extent count = stored[i].extent;
    count[0] = static_cast<hsize_t>(sources[i].end - sources[i].begin);
    if (std::ranges::count(count, 0) == 0) {
      check(H5Pset_virtual(properties.id(), dataspace(whole, to, count).id(),
                           std::regex_replace(sources[i].path.string(), percent, "%%").c_str(),
                           column.path, dataspace(stored[i].extent, from, count).id()));
    }
    to[0] += count[0];
  }
  create_column(master, column, stored.front().type.id(), dataspace(whole), properties).close();
}

} // namespace

std::vector<std::int64_t> frame_shape(const Detector& detector) {
  std::int64_t slow = 0;
  std::int64_t fast = 0;
  for (const Panel& panel : detector.panels()) {
    fast = std::max(fast, panel.size[0]);
    slow = std::max(slow, panel.size[1]);
  }
  const std::int64_t panels = std::ssize(detector.panels());
  return panels == 1 ? std::vector{slow, fast} : std::vector{panels, slow, fast};
}

struct FrameWriter::Datasets {
  Group file;
  Dataset pixels;
  std::optional<std::size_t> frame_bytes; ///< Where frames are not compressed.
  Dataset wavelength = create_growing(file, io::wavelength, H5T_NATIVE_DOUBLE, {256});
  Dataset spectrum = create_growing(file, io::spectrum, H5T_NATIVE_DOUBLE, {16, 32});
  Dataset weights = create_growing(file, io::weights, H5T_NATIVE_DOUBLE, {16, 32});
};

FrameWriter::FrameWriter(const std::filesystem::path& path, std::span<const std::int64_t> shape,
                         PixelType type, Compression compression) {
  Group file = create_file(path);
  Dataset frames = create_pixels(file, shape, type, compression);
  std::optional<std::size_t> frame_bytes;
  if (compression == Compression::none) {
    frame_bytes = H5Tget_size(stored_type(type));
    for (const std::int64_t length : shape) {
      *frame_bytes *= static_cast<std::size_t>(length);
    }
  }
  datasets_ = std::make_unique<Datasets>(Datasets{std::move(file), std::move(frames), frame_bytes});
}

FrameWriter::FrameWriter(FrameWriter&&) noexcept = default;
FrameWriter& FrameWriter::operator=(FrameWriter&&) noexcept = default;
FrameWriter::~FrameWriter() = default;

void FrameWriter::append(std::span<const std::byte> chunk, const Beam& beam) {
  if (!datasets_) {
    throw std::logic_error("the file of frames is closed");
  }
  if (const auto bytes = datasets_->frame_bytes; bytes && chunk.size() != *bytes) {
    detail::refuse("a frame has ", chunk.size(), " bytes: give the ", *bytes,
                   " of the file's shape and pixel type");
  }
  validate(beam);
  Extent extent = datasets_->pixels.extent();
  Extent start(extent.size(), 0);
  start[0] = extent[0]++;
  datasets_->pixels.resize(extent);
  if (extent.back() > 0) {
    check(H5Dwrite_chunk(datasets_->pixels.id(), H5P_DEFAULT, 0, start.data(), chunk.size(),
                         chunk.data()));
  }
  const Spectrum channels(beam);
  datasets_->wavelength.resize({extent[0]});
  datasets_->wavelength.write({start[0]}, {1}, H5T_NATIVE_DOUBLE, &channels.at_mean_energy_A);
  append_row(datasets_->spectrum, channels.wavelengths_A);
  append_row(datasets_->weights, channels.weights);
}

void FrameWriter::close() {
  if (const auto open = std::move(datasets_)) {
    for (Dataset* dataset : {&open->pixels, &open->wavelength, &open->spectrum, &open->weights}) {
      dataset->close();
    }
    open->file.close();
  }
}

void write_master(const std::filesystem::path& path, std::span<const FrameSource> sources) {
  if (sources.empty()) {
    detail::refuse("a master file needs frames: give a source");
  }
  Group master = create_file(path);
  for (const Column* column : {&pixels, &wavelength, &spectrum, &weights}) {
    link_column(master, path.parent_path(), *column, sources);
  }
  master.close();
}

} // namespace exabragg::io
