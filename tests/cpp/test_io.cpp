#include "simtbx/io/bitshuffle.hpp"
#include "simtbx/io/description.hpp"
#include "simtbx/io/frames.hpp"
#include "simtbx/io/hdf5.hpp"
#include "simtbx/model/error.hpp"
#include "tests/cpp/catch.hpp"

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <system_error>

using namespace exabragg;
using namespace exabragg::io;

TEST_CASE("a frame too short to shuffle follows its header as it is") {
  const std::vector<std::int32_t> values{7, -1, 300};
  const auto frame = std::as_bytes(std::span(values));
  std::vector<std::byte> room(bitshuffle_room(frame.size(), 4));
  const auto chunk = bitshuffle(frame, 4, room);
  const std::vector<std::uint8_t> header{0, 0, 0, 0, 0, 0, 0, 12, 0, 0, 32, 0};
  CHECK(std::ranges::equal(chunk.first(12), std::as_bytes(std::span(header))));
  CHECK(std::ranges::equal(chunk.subspan(12), frame));
  CHECK_THROWS_AS(bitshuffle(frame, 4, std::span(room).subspan(1)), InputError);
  CHECK_THROWS_AS(bitshuffle(frame, 8, room), InputError);
  CHECK_THROWS_AS(bitshuffle_room(frame.size(), 0), InputError);
}

TEST_CASE("a master shows the frames of its sources, and every handle is closed") {
  const auto folder =
      std::filesystem::temp_directory_path() / ("exabragg_io_" + std::to_string(getpid()));
  std::filesystem::create_directory(folder);
  const Detector detector({Panel{{-1, 1, -50}, {1, 0, 0}, {0, -1, 0}, {0.1, 0.1}, {3, 2}}}, {},
                          {PixelBox{0, 1, 3, 1, 2}});
  std::vector<std::int32_t> values(18);
  std::iota(values.begin(), values.end(), 0);
  FrameWriter writer(folder / "part.h5", frame_shape(detector), PixelType::int32,
                     Compression::none);
  for (std::size_t first = 0; first < values.size(); first += 6) {
    writer.append(std::as_bytes(std::span(values).subspan(first, 6)), Beam{{1.3}});
  }
  // What is refused leaves no frame behind: below, there is no fourth.
  const auto bytes = std::as_bytes(std::span(values));
  CHECK_THROWS_AS(writer.append(bytes, Beam{{1.3}}), InputError);
  CHECK_THROWS_AS(writer.append(bytes.first(24), Beam{{1.3, 1.4}, {1}}), InputError);
  writer.close();
  write_master(folder / "set.h5", std::vector<FrameSource>{{"part.h5", 2, 3}, {"part.h5", 0, 1}});
  describe_images(folder / "set.h5", detector, {});

  const auto read = [&](const char* name, std::size_t count) {
    const auto file = hdf5::open_file(folder / "set.h5", hdf5::Access::read);
    std::vector<int> numbers(count);
    hdf5::check(H5Dread(file.open(name).id(), H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                        numbers.data()));
    return numbers;
  };
  CHECK(read("/entry/data/data", 12) == std::vector{12, 13, 14, 15, 16, 17, 0, 1, 2, 3, 4, 5});
  CHECK(read("/entry/instrument/detector/pixel_mask", 6) == std::vector{0, 0, 0, 0, 1, 1});

  CHECK_THROWS_AS(write_master(folder / "set.h5", std::vector<FrameSource>{{"part.h5", 0, 4}}),
                  InputError);
  CHECK_THROWS_AS(describe_images(folder / "lost.h5", detector, {}), std::system_error);
  CHECK(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE | H5F_OBJ_GROUP | H5F_OBJ_DATASET) == 0);
  std::filesystem::remove_all(folder);
}
