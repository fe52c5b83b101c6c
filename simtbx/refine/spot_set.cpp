#include "simtbx/refine/spot_set.hpp"

#include "simtbx/fit/one_band.hpp"
#include "simtbx/model/error.hpp"

#include <limits>
#include <numeric>
#include <utility>

namespace exabragg::refine {
namespace {

using detail::refuse;
using detail::require_count;
using detail::require_within;
using device::Memory;

constexpr auto most_records = static_cast<std::size_t>(std::numeric_limits<std::int32_t>::max());

/// Profiles are made for F = 1, whatever their index.
std::shared_ptr<const StructureFactors> unit_amplitude() {
  return std::make_shared<StructureFactors>(std::array{Miller{}}, std::array{1.0});
}

void validate_still(const Shot& still) {
  if (still.method != Method::continuous || still.lattices.size() != 1 ||
      !still.lattices[0].domain_size || !still.lattices[0].mosaic || still.lattices[0].diffuse ||
      still.lattices[0].mosaic_rotations.size() != 1 || still.beam.directions.size() != 1 ||
      still.scan.width_deg != 0 || still.scan.start_deg != 0) {
    refuse("a refinement takes stills of the continuous method: give each one beam ",
           "and one lattice, with a domain size and a mosaic, and no halos");
  }
}

int pixels_in(const Detector& detector, const PixelBox& box) {
  require_within("a spot's panel", box.panel, 0, static_cast<double>(detector.panels().size()) - 1);
  const auto [width, height] = detector.panels()[box.panel].size;
  if (box.fast_begin < 0 || box.slow_begin < 0 || box.fast_end > width || box.slow_end > height ||
      box.fast_end <= box.fast_begin || box.slow_end <= box.slow_begin) {
    refuse("a spot's box is empty, or is not on panel ", box.panel, ": cut it to the panel");
  }
  const auto count = std::int64_t{box.fast_end - box.fast_begin} * (box.slow_end - box.slow_begin);
  require_within("the pixels of a box", static_cast<double>(count), 1, most_box_pixels);
  return static_cast<int>(count);
}

} // namespace

SpotSet::SpotSet(const Detector& detector, std::vector<Shot> stills, std::span<const Spot> spots,
                 std::span<const float> photons, std::optional<double> read_noise_photons)
    : stills_(std::move(stills)), spots_(spots.begin(), spots.end()),
      likelihood_(fit::Likelihood::with(read_noise_photons)),
      stage_(detector, unit_amplitude(), {}) {
  std::vector<physics::SpectrumPeak> spectra;
  for (Shot& still : stills_) {
    validate_still(still);
    exabragg::validate(still.beam);
    fit::join_bands(still, detector);
    spectra.emplace_back(still.beam);
  }
  require_count("the spots", spots.size(), 0, most_records);
  for (const Spot& spot : spots) {
    require_within("a spot's lattice", spot.lattice, 0, static_cast<double>(stills_.size()) - 1);
    for (const float offset : spot.offset_px) {
      require_within("a spot's offset", offset, -1e3, 1e3);
    }
    first_pixels_.push_back(first_pixels_.back() + pixels_in(detector, spot.box));
  }
  const auto pixels = static_cast<std::size_t>(first_pixels_.back());
  require_count("the photons", photons.size(), pixels, pixels);
  device::run([&] {
    panels_ = scene::upload_panels(detector);
    spots_memory_ = Memory::upload("spots", spots);
    first_pixels_memory_ = Memory::upload<std::int64_t>("spots", first_pixels_);
    spectra_ = Memory::upload<physics::SpectrumPeak>("spectra", spectra);
    photons_ = Memory::upload("photons", photons);
    for (Memory* each : {&models_, &others_}) {
      *each = Memory("models", photons.size_bytes());
      each->clear();
    }
    device::fence();
  });
  find_neighbours();
}

void SpotSet::find_neighbours() {
  std::vector<std::int32_t> order(spots_.size());
  std::iota(order.begin(), order.end(), 0);
  const auto key = [&](std::int32_t i, int slow) {
    return std::tuple(spots_[i].image, spots_[i].box.panel, slow);
  };
  std::ranges::stable_sort(order, {}, [&](auto i) { return key(i, spots_[i].box.slow_begin); });
  std::vector<std::pair<std::int32_t, std::int32_t>> pairs;
  for (auto one = order.begin(); one != order.end(); ++one) {
    const PixelBox& box = spots_[*one].box;
    for (auto other = one + 1; other != order.end() &&
                               key(*other, spots_[*other].box.slow_begin) < key(*one, box.slow_end);
         ++other) {
      const PixelBox& near = spots_[*other].box;
      if (near.fast_begin < box.fast_end && box.fast_begin < near.fast_end) {
        pairs.emplace_back(*one, *other);
        pairs.emplace_back(*other, *one);
      }
    }
    require_count("the overlaps of boxes", pairs.size(), 0, most_records);
  }
  std::ranges::sort(pairs);
  std::vector<std::int32_t> firsts(spots_.size() + 1);
  std::vector<std::int32_t> neighbours;
  for (const auto& [spot, neighbour] : pairs) {
    if (++firsts[spot + 1] == 1) {
      overlapped_.push_back(spot);
    }
    neighbours.push_back(neighbour);
  }
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  first_neighbours_ = Memory::upload<std::int32_t>("neighbours", firsts);
  neighbours_ = Memory::upload<std::int32_t>("neighbours", neighbours);
}

void SpotSet::move_panels(const Detector& moved) {
  const std::size_t count = stage_.detector().panels().size();
  require_count("the moved panels", moved.panels().size(), count, count);
  device::run([&] { panels_ = scene::upload_panels(moved); });
}

Boxes SpotSet::boxes() const {
  return {spots_memory_.as<const Spot>(),
          first_pixels_memory_.as<const std::int64_t>(),
          photons_.as<const float>(),
          first_neighbours_.as<const std::int32_t>(),
          neighbours_.as<const std::int32_t>(),
          models_.as<float>(),
          others_.as<float>(),
          spectra_.as<const physics::SpectrumPeak>()};
}

void SpotSet::validate(const Request& request) const {
  const auto require_index = [](std::string_view key, std::int64_t index, std::size_t size) {
    if (index < 0 || std::cmp_greater_equal(index, size)) {
      refuse(key, " = ", index, ": give a number below ", size);
    }
  };
  require_count("variables", request.variables.size(), request.lattices.size(),
                request.lattices.size());
  for (const std::int32_t lattice : request.lattices) {
    require_index("a lattice", lattice, stills_.size());
  }
  for (const double weight : request.wings) {
    require_within("a wing's weight", weight, -0.01, 100); // A finite difference may go below 0.
  }
  for (const Block& block : request.blocks) {
    require_index("a block's lattice", block.lattice, request.lattices.size());
    require_index("a block's first trial", block.first, request.trials.size() + 1);
    require_index("a block's count", block.count, request.trials.size() + 1 - block.first);
  }
  for (const Trial& trial : request.trials) {
    require_index("a trial's spot", trial.spot, spots_.size());
    if (!(trial.intensity > 0) || !(trial.deviation > 0) || !(trial.weight > 0)) {
      refuse("the trial of spot ", trial.spot, ": give an intensity, deviation and weight over 0");
    }
  }
}

void SpotSet::evaluate(const Request& request, std::span<Sums> sums,
                       std::span<MeasuredSpot> measured, std::span<Rocking> rockings) {
  validate(request);
  require_count("the sums", sums.size(), request.blocks.size(), request.blocks.size());
  if (!measured.empty()) {
    require_count("the measurements", measured.size(), request.trials.size(),
                  request.trials.size());
  }
  if (!rockings.empty()) {
    require_count("the rocking curves", rockings.size(), measured.size(), measured.size());
  }
  // Threads take turns at the device, so what the host can do alone is done before and after.
  now_.resize(request.lattices.size());
  for (std::size_t i = 0; i < now_.size(); ++i) {
    now_[i] = stills_[request.lattices[i]];
    fit::vary(now_[i], stills_[request.lattices[i]], request.variables[i]);
    // The kernel keeps a spot's photons in float64, so no scale is too bright for it.
    const double fluence = std::exchange(now_[i].beam.fluence_per_m2, 0);
    const double scale = std::exchange(now_[i].lattices[0].scale, 1);
    exabragg::validate(now_[i], stage_.detector(), stage_.amplitudes().on_host());
    now_[i].beam.fluence_per_m2 = fluence;
    now_[i].lattices[0].scale = scale;
  }
  std::span<const Sums> found_sums;
  std::span<const MeasuredSpot> found_spots;
  std::span<const Rocking> found_rockings;
  device::run([&] {
    staging_.clear();
    scene::Scene scene = stage_.load(now_, stage_.amplitudes(), staging_).scene;
    scene.panels = panels_.as<const scene::PanelFrame>();
    refine::evaluate(
        boxes(), {scene, variables_.send(request.variables), trials_.send(request.trials),
                  blocks_.send(request.blocks), likelihood_, request.blend, request.wings,
                  request.with_derivatives, request.by_wings, sums_.zeros<Sums>(sums.size()),
                  measured_.zeros<MeasuredSpot>(measured.size()),
                  rockings_.zeros<Rocking>(rockings.size()), taken_.zeros<std::int64_t>(1).data()});
    if (request.blend > 0) {
      share_models(boxes());
    }
    found_sums = sums_.fetch<Sums>(sums.size());
    found_spots = measured_.fetch<MeasuredSpot>(measured.size());
    found_rockings = rockings_.fetch<Rocking>(rockings.size());
    device::fence();
  });
  std::ranges::copy(found_sums, sums.begin());
  std::ranges::copy(found_spots, measured.begin());
  std::ranges::copy(found_rockings, rockings.begin());
}

std::vector<float> SpotSet::modelled(int spot, int count) {
  require_within("spot", spot, 0, static_cast<double>(spots_.size()) - 1);
  require_within("count", count, 1, static_cast<double>(spots_.size()) - spot);
  const auto first = static_cast<std::size_t>(first_pixels_[spot]);
  std::vector<float> sum(first_pixels_[spot + count] - first);
  device::run([&] {
    const Memory staged("models", std::span(sum).size_bytes(), Memory::Place::staging);
    for (const Memory* each : {&models_, &others_}) {
      each->after(first * sizeof(float)).first(staged.size()).copy_to(staged);
      std::ranges::transform(sum, staged.as<float>(), sum.begin(), std::plus());
    }
  });
  return sum;
}

} // namespace exabragg::refine
