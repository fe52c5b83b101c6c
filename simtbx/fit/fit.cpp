#include "simtbx/fit/fit.hpp"

#include "simtbx/fit/one_band.hpp"
#include "simtbx/model/error.hpp"
#include "simtbx/model/limits.hpp"
#include "simtbx/model/method.hpp"
#include "simtbx/model/sampling.hpp"

#include <limits>
#include <numeric>

namespace exabragg::fit {
namespace {

using detail::refuse;
using device::Memory;

/// Shots are planned and rendered in about so many batches, of at least so many shots.
constexpr std::size_t batches = 12;
constexpr std::size_t least_batch = 100;

void validate_observation(const Observation& observation, const Shot& shot,
                          const Settings& settings) {
  if (shot.lattices.size() != 1 || !shot.backgrounds.empty() || shot.noise) {
    refuse("an observation has one lattice: give it no other, and no background or noise");
  }
  if (shot.method == Method::continuous && detail::has_halos(shot)) {
    refuse("a fit samples diffuse halos along with their spots: give the method \"discrete\"");
  }
  if (shot.method == Method::discrete &&
      (shot.scan.step_count() != 1 || shot.scan.start_deg != 0 || shot.scan.width_deg != 0)) {
    refuse("the discrete method fits stills alone: give the observation no scan, or the method ",
           "\"continuous\"");
  }
  for (const float photons : observation.photons) {
    if (std::isinf(photons) || (photons < 0 && !settings.read_noise_photons)) {
      refuse("observation.photons = ", photons, " is no count of photons: mask the pixel or, for ",
             "values below 0, give read_noise_photons");
    }
  }
}

/// Checks what must be right before anything is allocated.
std::vector<Shot> checked_shots(std::span<const Observation> observations, const Detector& detector,
                                const StructureFactors* amplitudes, const Settings& settings) {
  if (observations.empty() || amplitudes == nullptr) {
    refuse("a fit needs structure factors and at least one observation: give them");
  }
  Extent extent{};
  std::vector<Shot> shots;
  for (const Observation& observation : observations) {
    Shot given = observation.shot;
    // The boxes' planes take up the sample's own backgrounds, as they do any other.
    std::erase_if(given.backgrounds, [](const Background& each) { return each.of_sample; });
    if (!given.method && detail::has_halos(given)) {
      given.method = Method::discrete;
    }
    const Shot& shot = shots.emplace_back(settled(std::move(given), detector, amplitudes));
    join_bands(shots.back(), detector);
    validate_observation(observation, shot, settings);
    extent.shots += 1;
    extent.pixels += static_cast<double>(observation.pixels.size());
    extent.boxes += observation.boxes.empty() ? 0 : std::ranges::max(observation.boxes) + 1.0;
    extent.sources += static_cast<double>(shot.beam.wavelengths_A.size());
    extent.domains += static_cast<double>(shot.lattices[0].mosaic_rotations.size());
  }
  require_room(extent, *amplitudes, settings.mode);
  return shots;
}

std::vector<std::span<const std::int64_t>> pixels_of(std::span<const Observation> observations) {
  std::vector<std::span<const std::int64_t>> lists;
  for (const Observation& observation : observations) {
    lists.push_back(observation.pixels);
  }
  return lists;
}

std::size_t rows_of(const StructureFactors& amplitudes) {
  return amplitudes.tables() > 0 ? amplitudes.amplitudes().size() / amplitudes.tables()
                                 : amplitudes.parts().size() / 2 / (1 + amplitudes.groups().size());
}

/// Calls use(Real()) for the type of the mode's images.
template <class Use> void with_real(Mode mode, const Use& use) {
  if (mode == Mode::exact) {
    use(double{});
  } else {
    use(float{});
  }
}

} // namespace

void require_room(const Extent& extent, const StructureFactors& amplitudes, Mode mode) {
  // Indices, the member and the derivative, then the Bragg photons and a reference.
  const double pixel = sizeof(PixelList::Offset) + sizeof(std::uint32_t) + sizeof(Member) +
                       sizeof(float) + (mode == Mode::exact ? 16.0 : 8.0);
  const double box = sizeof(Box) + sizeof(BoxScore) + 2 * sizeof(Tile) + sizeof(Vec3) + 24;
  const double source =
      80 + (20 + 2.0 * bytes_per_sum) * static_cast<double>(amplitudes.groups().size());
  const double bytes =
      pixel * extent.pixels + box * extent.boxes + source * extent.sources + 360 * extent.domains +
      6000 * extent.shots +
      static_cast<double>(amplitudes.size_bytes() + (8 + bytes_per_sum) * rows_of(amplitudes));
  std::ostringstream what;
  what.precision(15);
  what << "a fit of " << extent.shots << " shots with " << extent.pixels << " pixels in "
       << extent.boxes << " boxes, on one rank,";
  limits::require_memory(what.str(), bytes, device::compute(device::free_bytes));
  // A scene counts its records in 32 bits, and has up to four for each source.
  constexpr double most = std::numeric_limits<int>::max() / 4.0;
  detail::require_within("observations: the sources of all shots", extent.sources, 0, most);
  detail::require_within("observations: the domains of all shots", extent.domains, 0, most);
}

Fit::Fit(const Detector& detector, const std::shared_ptr<const StructureFactors>& amplitudes,
         std::span<const Observation> observations, const Settings& settings)
    : Fit(detector, amplitudes, observations, settings,
          checked_shots(observations, detector, amplitudes.get(), settings)) {}

Fit::Fit(const Detector& detector, const std::shared_ptr<const StructureFactors>& amplitudes,
         std::span<const Observation> observations, const Settings& settings,
         const std::vector<Shot>& shots)
    : settings_(settings), likelihood_(Likelihood::with(settings.read_noise_photons)),
      rows_(rows_of(*amplitudes)), policy_(detector, pixels_of(observations)),
      observed_(detector, observations, settings.planes),
      stage_(detector, amplitudes, {policy_.tile_count(), policy_.slot_count()}),
      work_(device::compute([&] { return stage_.load_alone(shots, staging_); })),
      lattices_(detector, shots, work_.plan),
      dispersion_(settings.sites, amplitudes->groups().size(), work_.plan.channels),
      queues_("queues", work_.queues.size_bytes()),
      by_pixel_("derivatives", pixel_count() * sizeof(float)),
      spreading_("orientations", work_.plan.orientations.size() * sizeof(scene::Mat3f)) {
  work_.queues = queues_.as<render::Queue>();
  device::fence();
}

Result Fit::images(const Parameters& parameters) {
  return device::compute([&] {
    return results_.filled(policy_.slot_count(), value_type(), [&](const Memory& values) {
      render(parameters, values);
      if (!parameters.planes.empty() || !parameters.log_spot_scales.empty()) {
        with_real(settings_.mode, [&]<class Real>(Real) {
          paint(box_model(parameters), taken_.zeros<std::int64_t>(1).data(), values.as<Real>());
        });
      }
    });
  });
}

double Fit::loss(const Parameters& parameters, const Gradients& gradients,
                 const Result* reference) {
  if (reference == nullptr) {
    return differentiate(parameters, Measure::likelihood, nullptr, gradients);
  }
  if (reference->size() != pixel_count() || reference->type() != value_type()) {
    refuse("the reference has ", reference->size(), " values: give images of this fit");
  }
  return differentiate(parameters, Measure::reference, reference, gradients);
}

void Fit::pull_back(const Parameters& parameters, std::span<const float> by_pixel,
                    const Gradients& gradients) {
  device::run([&] {
    detail::require_count("the derivatives", by_pixel.size(), pixel_count(), pixel_count());
    by_pixel_ = Memory::upload("derivatives", by_pixel);
    differentiate(parameters, Measure::given, nullptr, gradients);
  });
}

std::vector<BoxScore> Fit::scores(const Parameters& parameters) {
  return device::compute([&] {
    // Asking for a gradient by box has the scores kept.
    std::vector<double> unused(observed_.box_count());
    loss(parameters, {.log_spot_scales = unused});
    const auto all = scores_.fetch<BoxScore>(unused.size());
    return std::vector(all.begin(), all.end());
  });
}

void Fit::mask_boxes(std::span<const std::uint8_t> masked) {
  detail::require_count("flags", masked.size(), observed_.box_count(), observed_.box_count());
  device::run([&] { masked_ = Memory::upload("box mask", masked); });
}

template <class AnyLists> void Fit::validate_sizes(const AnyLists& lists) const {
  const auto require = [](std::string_view key, std::size_t size, std::size_t full) {
    if (size > 0) {
      detail::require_count(key, size, full, full);
    }
  };
  require("the shots' parameters", lists.shots.size(), lattices_.size());
  require("f' and f\"", lists.dispersion.size(), dispersion_.size());
  require("log_amplitude", lists.log_amplitudes.size(), rows_);
  require("log_spot_scale", lists.log_spot_scales.size(), observed_.box_count());
  require("planes", lists.planes.size(), settings_.planes ? observed_.box_count() : 0);
}

void Fit::render(const Parameters& parameters, const Memory& values) {
  validate_sizes(parameters);
  if (parameters.shots.empty() || parameters.dispersion.size() != dispersion_.size()) {
    refuse("parameters are missing: give those of each shot, and f' and f\" of each site");
  }
  values.clear();
  dispersion_.replace(work_.scene, parameters.dispersion);
  std::vector<double> factors(parameters.log_amplitudes.size());
  std::ranges::transform(parameters.log_amplitudes, factors.begin(),
                         [](double log) { return std::exp(2 * log); });
  work_.scene.amplitudes.factors = factors_.send<double>(factors);
  // A GPU renders one batch of shots while the host plans the next, and waits for the first.
  const std::size_t batch = std::max(least_batch, (lattices_.size() + batches - 1) / batches);
  for (std::size_t first = 0, count = 0; first < lattices_.size(); first += count) {
    count = std::min(first == 0 ? least_batch : batch, lattices_.size() - first);
    lattices_.replace(work_.scene, first, parameters.shots.subspan(first, count));
    const PixelList::Indexing indexing = policy_.indexing_of(first, first + count);
    render::Work work = work_;
    work.tiles.count = std::ssize(indexing.tiles);
    queues_.clear();
    with_real(settings_.mode,
              [&]<class Real>(Real) { render::accumulate(work, indexing, values.as<Real>()); });
  }
}

BoxModel Fit::box_model(const Parameters& parameters) {
  return {observed_.boxes.as<const Box>(), observed_.members.as<const Member>(),
          spot_scales_.send(parameters.log_spot_scales), planes_.send(parameters.planes)};
}

double Fit::compare(const Parameters& parameters, Measure measure, const Result* reference,
                    bool kept) {
  const ResultPool::Blank bragg = results_.take(policy_.slot_count(), value_type());
  render(parameters, bragg.values);
  const bool own = measure != Measure::given;
  const Scoring scoring{measure,
                        likelihood_,
                        own && settings_.planes && parameters.planes.empty(),
                        (own ? masked_ : Memory()).as<const std::uint8_t>(),
                        by_pixel_.as<float>(),
                        losses_.zeros<double>(observed_.box_count()),
                        scores_.zeros<BoxScore>(kept ? observed_.box_count() : 0),
                        taken_.zeros<std::int64_t>(1).data()};
  with_real(settings_.mode, [&]<class Real>(Real) {
    score<Real>(box_model(parameters), scoring, bragg.values.as<Real>(),
                reference == nullptr ? std::span<Real>() : reference->settled<Real>());
  });
  const auto losses = losses_.fetch<double>(observed_.box_count());
  return std::reduce(losses.begin(), losses.end());
}

double Fit::differentiate(const Parameters& parameters, Measure measure, const Result* reference,
                          const Gradients& gradients) {
  validate_sizes(gradients);
  const bool by_terms = !gradients.shots.empty() || !gradients.dispersion.empty() ||
                        !gradients.log_amplitudes.empty();
  const bool by_box = !gradients.log_spot_scales.empty() || !gradients.planes.empty();
  if (by_terms) {
    lattices_.require_gradients();
  }
  return device::compute([&] {
    const double loss = compare(parameters, measure, reference, by_box);
    if (by_terms) {
      run_adjoint(gradients);
    }
    const auto scores = scores_.fetch<BoxScore>(by_box ? observed_.box_count() : 0);
    std::ranges::transform(scores.first(gradients.planes.size()), gradients.planes.begin(),
                           &BoxScore::by_plane);
    std::ranges::transform(scores.first(gradients.log_spot_scales.size()),
                           gradients.log_spot_scales.begin(), &BoxScore::by_log_spot_scale);
    return loss;
  });
}

void Fit::run_adjoint(const Gradients& gradients) {
  const std::size_t rows = gradients.log_amplitudes.size();
  const bool by_channel = !gradients.dispersion.empty();
  const std::size_t blurs = work_.plan.blurs.size();
  const AdjointSums sums{by_pixel_.as<const float>(),
                         spreading_.as<scene::Mat3f>(),
                         dispersion_.groups(),
                         lattices_.counted(),
                         by_lattice_.zeros<LatticeSums>(lattices_.size()),
                         by_blur_.zeros<LatticeVariables>(blurs),
                         by_row_.zeros<double>(rows),
                         by_channel ? dispersion_.by_channel() : FixedSums<double>{}};
  if (blurs < lattices_.size()) {
    accumulate_discrete_adjoint(work_, policy_.indexing(), sums);
  }
  if (blurs > 0) {
    accumulate_continuous_adjoint(work_, policy_.indexing(), sums);
  }
  if (by_channel) {
    dispersion_.gather(gradients.dispersion);
  }
  std::ranges::copy(by_row_.fetch<double>(), gradients.log_amplitudes.begin());
  const auto by_lattice = by_lattice_.fetch<LatticeSums>();
  const auto by_blur = by_blur_.fetch<LatticeVariables>();
  for (std::size_t shot = 0; shot < gradients.shots.size(); ++shot) {
    gradients.shots[shot] = lattices_.gradient(shot, by_lattice[shot], by_blur);
  }
}

} // namespace exabragg::fit
