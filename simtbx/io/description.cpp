#include "simtbx/io/description.hpp"

#include "simtbx/io/frames.hpp"
#include "simtbx/io/hdf5.hpp"

#include <algorithm>
#include <array>

namespace exabragg::io {

using namespace hdf5;

namespace {

const std::string detector_path = "/entry/instrument/detector";
const std::string root_axis = detector_path + "/transformations/root";

void write_translation(const Group& group, const char* name, double length_mm, Vec3 direction,
                       const std::string& depends_on) {
  group.write(name, length_mm)
      .attribute("transformation_type", "translation")
      .attribute("units", "mm")
      .attribute("vector", direction)
      .attribute("offset", Vec3{})
      .attribute("offset_units", "mm")
      .attribute("depends_on", depends_on);
}

void write_module(const Group& group, const Detector& detector, std::size_t index,
                  const Mat3& to_nexus) {
  // dxtbx numbers panels in the alphabetical order of their names.
  const std::string digits = std::to_string(index);
  const std::size_t width =
      std::max<std::size_t>(std::to_string(detector.panels().size()).size(), 3);
  const std::string name = "module" + std::string(width - digits.size(), '0') + digits;
  const Group module = group.group(name, "NXdetector_module");

  const Panel& panel = detector.panels()[index];
  const std::size_t skipped = detector.panels().size() == 1 ? 1 : 0;
  const std::array<std::int64_t, 3> origin{static_cast<std::int64_t>(index), 0, 0};
  const std::array<std::int64_t, 3> size{1, panel.size[1], panel.size[0]};
  module.write("data_origin", std::span(origin).subspan(skipped));
  module.write("data_size", std::span(size).subspan(skipped));

  const Vec3 corner = to_nexus * panel.origin_mm;
  const Vec3 fast = to_nexus * panel.fast_axis;
  const Vec3 skewed = to_nexus * panel.slow_axis; // dxtbx refuses axes that are not perpendicular.
  const Vec3 slow = unit(skewed - dot(skewed, fast) * fast);
  const std::string offset = detector_path + "/" + name + "/module_offset";
  write_translation(module, "module_offset", norm(corner), unit(corner), root_axis);
  write_translation(module, "fast_pixel_direction", panel.pixel_size_mm[0], fast, offset);
  write_translation(module, "slow_pixel_direction", panel.pixel_size_mm[1], slow, offset);
}

void write_detector(const Group& group, const Detector& detector, const Description& description,
                    const Mat3& to_nexus) {
  group.write("description", "Simulated by exabragg");
  group.write("sensor_material", description.sensor_material);
  // dxtbx refuses a thickness of 0.
  group.write("sensor_thickness", std::max(detector.sensor().thickness_mm, 1e-6))
      .attribute("units", "mm");
  if (const auto lowest = description.readout.lowest) {
    group.write("underload_value", *lowest);
  }
  if (const auto saturation = description.readout.saturation) {
    group.write("saturation_value", *saturation);
  }
  // Without an axis that all modules share, dxtbx puts them all in one place.
  write_translation(group.group("transformations", "NXtransformations"), "root", 0, {0, 0, 1}, ".");
  group.write("depends_on", root_axis);
  for (std::size_t index = 0; index < detector.panels().size(); ++index) {
    write_module(group, detector, index, to_nexus);
  }
}

void write_sample(const Group& sample, const std::optional<Scan>& sweep, hsize_t frames,
                  const Mat3& to_nexus) {
  sample.write("name", "Simulated sample");
  sample.write("depends_on", sweep ? "/entry/sample/transformations/omega" : ".");
  if (!sweep) {
    return;
  }
  const double sense = sweep->width_deg < 0 ? -1 : 1; // dxtbx needs angles that rise.
  std::vector<double> angles(frames + 1);
  for (std::size_t frame = 0; frame <= frames; ++frame) {
    angles[frame] = sense * (sweep->start_deg + static_cast<double>(frame) * sweep->width_deg);
  }
  const Group axes = sample.group("transformations", "NXtransformations");
  axes.write("omega", std::span(angles).first(frames), {frames})
      .attribute("transformation_type", "rotation")
      .attribute("units", "deg")
      .attribute("vector", sense * (to_nexus * unit(sweep->axis)))
      .attribute("depends_on", ".");
  axes.write("omega_end", std::span(angles).last(frames), {frames}).attribute("units", "deg");
}

/// Marks masked boxes and the padding round small panels, if there are any.
void write_mask(const Group& group, const Detector& detector) {
  const auto& panels = detector.panels();
  const auto shape = frame_shape(detector);
  const std::int64_t width = shape.back();
  const std::int64_t area = width * shape[shape.size() - 2];
  if (detector.masked().empty() && area * std::ssize(panels) == detector.pixel_count()) {
    return;
  }
  const Extent extent(shape.begin(), shape.end());
  Extent chunk = extent;
  chunk[0] /= panels.size();
  const Handle properties(H5Pcreate(H5P_DATASET_CREATE));
  check(H5Pset_chunk(properties.id(), static_cast<int>(chunk.size()), chunk.data()));
  check(H5Pset_deflate(properties.id(), 1));
  Dataset mask = group.create("pixel_mask", H5T_NATIVE_INT32, dataspace(extent), properties.id());

  std::vector<std::vector<PixelBox>> boxes(panels.size());
  for (const PixelBox& box : detector.masked()) {
    boxes[static_cast<std::size_t>(box.panel)].push_back(box);
  }
  std::vector<std::int32_t> flags;
  Extent start(extent.size(), 0);
  for (std::size_t panel = 0; panel < panels.size(); ++panel) {
    flags.assign(static_cast<std::size_t>(area), 1);
    for (std::int64_t slow = 0; slow < panels[panel].size[1]; ++slow) {
      std::fill_n(flags.begin() + slow * width, panels[panel].size[0], 0);
    }
    for (const PixelBox& box : boxes[panel]) {
      for (std::int64_t slow = box.slow_begin; slow < box.slow_end; ++slow) {
        std::fill_n(flags.begin() + slow * width + box.fast_begin, box.fast_end - box.fast_begin,
                    1);
      }
    }
    start[0] = panel;
    mask.write(start, chunk, H5T_NATIVE_INT32, flags.data());
  }
  mask.close();
}

void write_provenance(const Group& group, const Description& description, const Mat3& to_nexus) {
  group.write("format_version", format_version);
  group.write("air_attenuation_per_mm", description.air_attenuation_per_mm);
  for (const auto& [name, text] : description.provenance) {
    group.write(name.c_str(), text);
  }
  std::vector<double> rows;
  for (const Vec3 row : {to_nexus.x, to_nexus.y, to_nexus.z}) {
    rows.insert(rows.end(), {row.x, row.y, row.z});
  }
  group.write("laboratory_to_nexus", rows, {3, 3});
}

/// Writes what both kinds of file have, and returns /entry.
Group describe(const Group& file, const Detector& detector, const Description& description) {
  const Mat3 to_nexus = laboratory_to_nexus(description.beam_direction);
  Group entry = file.group("entry", "NXentry");
  entry.write("start_time", description.time);
  entry.write("end_time_estimated", description.time);
  entry.group("source", "NXsource").write("name", "exabragg");
  const Group instrument = entry.group("instrument", "NXinstrument");
  instrument.write("name", "exabragg").attribute("short_name", "exabragg");
  write_detector(instrument.group("detector", "NXdetector"), detector, description, to_nexus);
  const Group data = entry.group("data", "NXdata");
  if (description.readout.gain != 1) {
    data.write("data_scale_factor", 1 / description.readout.gain);
  }
  const hsize_t frames = data.open("data").extent()[0];
  write_sample(entry.group("sample", "NXsample"), description.sweep, frames, to_nexus);
  write_provenance(entry.group("exabragg", "NXcollection"), description, to_nexus);
  return entry;
}

} // namespace

Mat3 laboratory_to_nexus(Vec3 beam_direction) {
  const Vec3 beam = unit(beam_direction);
  const Vec3 across = cross(beam, {0, 0, -1});
  const Vec3 axis = norm(across) > 1e-12 ? unit(across) : Vec3{0, 1, 0};
  return diagonal(Vec3{-1, 1, -1}) * rotation(axis, std::atan2(norm(across), -beam.z));
}

void describe_images(const std::filesystem::path& path, const Detector& detector,
                     const Description& description) {
  Group file = open_file(path, Access::update);
  describe(file, detector, description).write("definition", "NXmx");
  write_mask(file.group(detector_path, "NXdetector"), detector);
  file.close();
}

void describe_whitelist(const std::filesystem::path& path, const Detector& detector,
                        const Description& description, std::span<const std::int64_t> pixels) {
  Group file = open_file(path, Access::update);
  describe(file, detector, description).group("data", "NXdata").write("indices", pixels);
  file.close();
}

} // namespace exabragg::io
