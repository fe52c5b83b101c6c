#include "simtbx/render/shot_groups.hpp"

#include "simtbx/model/error.hpp"
#include "simtbx/model/method.hpp"
#include "simtbx/model/parts.hpp"
#include "simtbx/model/sampling.hpp"

#include <algorithm>

namespace exabragg::render {
namespace {

/// A group takes no further shot beyond this weight. That keeps its lists' places within 32 bits.
constexpr std::int64_t heaviest_group = std::int64_t{1} << 20;

/// About how many records a shot adds to a plan's longest list, and to the list of tiles.
std::int64_t weight_of(const Shot& shot, std::int64_t tiles) {
  const std::int64_t steps = shot.method == Method::continuous ? detail::continuous_steps(shot.scan)
                                                               : shot.scan.step_count();
  std::int64_t weight = tiles / 64 + std::ssize(shot.beam.wavelengths_A);
  for (const Crystal& crystal : shot.lattices) {
    weight += steps * std::ssize(crystal.mosaic_rotations);
    // That keeps a group's samples within the limit on their cells.
    weight += crystal.sample ? steps * (heaviest_group / 64) : 0;
  }
  for (const Background& background : shot.backgrounds) {
    weight += 1000 + std::ssize(background.amplitudes);
  }
  return weight;
}

bool share_images(const Shot& one, const Shot& other) {
  const auto images_of = [](const Shot& shot) {
    std::vector<const BackgroundImage*> images;
    for (const Background& background : shot.backgrounds) {
      if (background.image) {
        images.push_back(background.image.get());
      }
    }
    return images;
  };
  return images_of(one) == images_of(other);
}

const UploadedAmplitudes* amplitudes_of(std::size_t shot, AmplitudesByShot amplitudes,
                                        const Stage& stage) {
  return amplitudes.empty() ? &stage.amplitudes() : amplitudes[shot];
}

} // namespace

std::span<const Shot> settled(std::span<const Shot> shots, AmplitudesByShot amplitudes,
                              const Stage& stage, std::vector<Shot>& copies) {
  detail::require_count("a batch of shots", shots.size(), 1, limits::batch);
  if (!amplitudes.empty()) {
    detail::require_count("a batch's amplitudes", amplitudes.size(), shots.size(), shots.size());
  }
  if (std::ranges::all_of(shots, is_settled)) {
    return shots;
  }
  for (std::size_t i = 0; i < shots.size(); ++i) {
    copies.push_back(
        settled(shots[i], stage.detector(), amplitudes_of(i, amplitudes, stage)->on_host()));
  }
  return copies;
}

std::vector<ShotGroup> groups_of(std::span<const Shot> shots, AmplitudesByShot amplitudes,
                                 const Stage& stage, std::int64_t tiles, bool exact) {
  std::vector<ShotGroup> groups;
  std::int64_t weight = 0;
  for (std::size_t i = 0; i < shots.size(); ++i) {
    const Shot& shot = shots[i];
    const UploadedAmplitudes* own = amplitudes_of(i, amplitudes, stage);
    validate(shot, stage.detector(), own->on_host());
    if (shot.noise.has_value() != shots.front().noise.has_value()) {
      detail::refuse("shots 0 and ", i,
                     " of a batch would give photons and counts: give noise to all or to none");
    }
    // Photons that need memory apart from the counts have room for one shot. Parts are
    // launched in turn, for one shot too.
    const bool alone =
        (shot.noise && (exact || shot.noise->point_spread)) || detail::has_parts(shot);
    weight += weight_of(shot, tiles);
    if (i > 0 && !alone && share_images(shot, shots[i - 1]) && !detail::has_parts(shots[i - 1]) &&
        weight <= heaviest_group && own == groups.back().amplitudes &&
        shot.noise == shots[i - 1].noise) {
      groups.back().shots = {groups.back().shots.data(), groups.back().shots.size() + 1};
    } else {
      groups.push_back({shots.subspan(i, 1), own});
      weight = weight_of(shot, tiles);
    }
  }
  return groups;
}

} // namespace exabragg::render
