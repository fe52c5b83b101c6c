// The datasets of a NeXus file that have a row for each frame: its pixels and its spectrum.
// description.hpp adds the rest of the file. Use both from one thread at a time.
#pragma once

#include "simtbx/model/beam.hpp"
#include "simtbx/model/detector.hpp"

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace exabragg::io {

enum class PixelType : std::uint8_t { int32, float32, float64 };

/// The HDF5 filters that a frame has been through: filter 32008, or shuffle and then deflate.
enum class Compression : std::uint8_t { none, bitshuffle, gzip };

/// A frame is one HDF5 chunk, which holds under 4 GiB even if compression makes it grow.
inline constexpr std::int64_t most_frame_bytes = 4'000'000'000;

/// A stored image is [slow, fast] for one panel, and otherwise [panel, slow, fast] with room for
/// the largest. A smaller panel starts at its corner.
std::vector<std::int64_t> frame_shape(const Detector& detector);

/// Writes a new file frame by frame. Failures throw std::system_error.
class FrameWriter {
public:
  /// `shape` is that of one frame: frame_shape(), or a whitelist's length.
  FrameWriter(const std::filesystem::path& path, std::span<const std::int64_t> shape,
              PixelType type, Compression compression);
  FrameWriter(FrameWriter&&) noexcept;
  FrameWriter& operator=(FrameWriter&&) noexcept;
  ~FrameWriter();

  /// `chunk` is the frame, already compressed, so that many threads can share that work.
  /// bitshuffle.hpp makes such chunks.
  /// Throws InputError for a wrong beam, or an uncompressed frame of the wrong size.
  void append(std::span<const std::byte> chunk, const Beam& beam);
  /// The file is whole only once this has returned.
  void close();

private:
  struct Datasets;
  std::unique_ptr<Datasets> datasets_;
};

/// Frames `begin` to `end` of a file that FrameWriter wrote.
struct FrameSource {
  std::filesystem::path path; ///< Relative to the master's folder.
  std::int64_t begin;
  std::int64_t end;
};

/// Writes a file that shows the frames of `sources`, one after another, as virtual datasets.
/// Throws InputError if a source is damaged or unlike the first.
void write_master(const std::filesystem::path& path, std::span<const FrameSource> sources);

} // namespace exabragg::io
