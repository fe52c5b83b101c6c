#include "simtbx/model/background.hpp"

#include "simtbx/model/detector.hpp"
#include "simtbx/model/digest.hpp"
#include "simtbx/model/error.hpp"
#include "simtbx/model/limits.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace exabragg {

using namespace detail;

namespace {

constexpr double most_photons = 1e30;

std::string shown_shape(std::span<const std::int64_t> shape) {
  std::string text;
  for (const std::int64_t length : shape) {
    text += (text.empty() ? "" : " x ") + std::to_string(length);
  }
  return text;
}

} // namespace

BackgroundImage::BackgroundImage(std::vector<float> photons, std::vector<std::int64_t> shape)
    : photons_(std::move(photons)), shape_(std::move(shape)) {
  if (shape_.empty()) {
    shape_.push_back(std::ssize(photons_));
  }
  const double count = std::accumulate(shape_.begin(), shape_.end(), 1.0, std::multiplies{});
  if (shape_.size() > 3 || std::ranges::min(shape_) < 1 ||
      count != static_cast<double>(photons_.size())) {
    refuse("background.image has ", photons_.size(), " values in the shape ", shown_shape(shape_),
           ": give one for each pixel, as [panel, slow, fast] or flat");
  }
  for (std::size_t i = 0; i < photons_.size(); ++i) {
    if (std::isnan(photons_[i]) || photons_[i] < 0 || photons_[i] > most_photons) {
      refuse("background.image = ", photons_[i], " at pixel ", i, ": give photons from 0 to ",
             most_photons, ", or take the background from a measured image as background.frame");
    }
  }
  largest_ = std::ranges::max(photons_);
  digest_ = Digest().add(photons_).value();
}

void BackgroundImage::require_fits(const Detector& detector) const {
  const std::vector<Panel>& panels = detector.panels();
  const auto fits = [&](const Panel& panel) {
    return (shape_.size() < 2 || panel.size[0] == shape_.back()) &&
           (shape_.size() < 3 || panel.size[1] == shape_[1]);
  };
  if (std::ssize(photons_) != detector.pixel_count() || !std::ranges::all_of(panels, fits)) {
    const auto size = panels[0].size;
    std::vector<std::int64_t> wanted{detector.pixel_count()};
    if (std::ranges::all_of(panels, [&](const Panel& panel) { return panel.size == size; })) {
      wanted = {std::ssize(panels), size[1], size[0]};
    }
    refuse("background.image has the shape ", shown_shape(shape_), ": give the detector's, ",
           shown_shape(wanted));
  }
}

void scale_images(std::span<Background> backgrounds, double factor) {
  for (Background& background : backgrounds) {
    background.scale *= background.image ? factor : 1;
  }
}

void validate(const Background& background) {
  if (background.image) {
    require_within("background.scale", background.scale, limits::scale);
    if (!background.stol_per_A.empty() || !background.amplitudes.empty() ||
        background.molecules != 0 || background.transmission != 1 || background.formula) {
      refuse("background.image takes the place of a curve: give each as a background of its own");
    }
    return;
  }
  if (background.scale != 1) {
    refuse("background.scale = ", background.scale, " is for an image: multiply the molecules");
  }
  const std::vector<double>& stol = background.stol_per_A;
  require_count("background.stol_per_A", stol.size(), 2, limits::background_knots);
  if (background.amplitudes.size() != stol.size()) {
    refuse("background.amplitudes has ", background.amplitudes.size(),
           " entries: give one for each of the ", stol.size(), " knots");
  }
  for (std::size_t i = 0; i < stol.size(); ++i) {
    require_within("background.stol_per_A", stol[i], 0, 1e6);
    require_within("background.amplitudes", background.amplitudes[i], 0, 1e12);
    if (i > 0 && stol[i] <= stol[i - 1]) {
      refuse("background.stol_per_A = ", stol[i], " follows ", stol[i - 1],
             ": list the knots in strictly rising order");
    }
  }
  require_within("background.molecules", background.molecules, 0, 1e60);
  require_within("background.transmission", background.transmission, 0, 1);
}

} // namespace exabragg
