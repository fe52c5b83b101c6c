// What a NeXus file says about its frames. A file of full images follows NXmx, in the form that
// dxtbx reads. NeXus has the beam along +z and y up; all vectors are turned to that frame.
#pragma once

#include "simtbx/model/detector.hpp"
#include "simtbx/model/shot.hpp"

#include <filesystem>
#include <map>
#include <string>

namespace exabragg::io {

/// Raised when a reader of the old layout would misread the new one.
inline constexpr std::int64_t format_version = 1;

/// How pixel values are to be understood.
struct Readout {
  std::optional<std::int64_t> lowest{};     ///< The least value that is a measurement.
  std::optional<std::int64_t> saturation{}; ///< The greatest.
  double gain = 1;                          ///< Counts for each photon.
};

struct Description {
  Vec3 beam_direction{0, 0, -1};
  std::string sensor_material = "Si";
  Readout readout{};
  /// The first frame's rotation; each frame starts where the last ended. Stills have none.
  std::optional<Scan> sweep{};
  std::string time{};                              ///< ISO 8601, in UTC.
  std::map<std::string, std::string> provenance{}; ///< Texts for /entry/exabragg.
  double air_attenuation_per_mm = 0;               ///< That of the first frame's shot.
};

/// The least rotation that puts the beam along -z, and then half a turn about y.
Mat3 laboratory_to_nexus(Vec3 beam_direction);

/// Each completes a file that FrameWriter or write_master wrote. Failures throw std::system_error.
void describe_images(const std::filesystem::path& path, const Detector& detector,
                     const Description& description);
/// The file holds nothing of the detector's size. It is not NXmx, and does not say that it is.
void describe_whitelist(const std::filesystem::path& path, const Detector& detector,
                        const Description& description, std::span<const std::int64_t> pixels);

} // namespace exabragg::io
