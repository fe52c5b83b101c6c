#include "simtbx/model/experiment/counts.hpp"

#include "simtbx/model/sampling.hpp"

#include <numeric>

namespace exabragg::experiment {

using namespace detail;

namespace {

/// The relative error of the outermost spots that comes from drawing few domains.
constexpr double coarsest_scatter = 0.5;
constexpr double picked_scatter = 0.1;
constexpr double fewest_picked_domains = 50;
constexpr double most_picked_domains = 10'000;
/// The share by which a lit volume may add to a spot's variance: 5 % and 1 % in L2.
constexpr double usual_widening = 0.07;
constexpr double strict_widening = 0.014;
constexpr std::size_t fewest_uneven_channels = 8;

double domains_for(const Crystal& crystal, const Sharpness& spots, double scatter) {
  return std::pow(spots.turn * crystal.mosaic_rms() / scatter, 2) / 3;
}

bool draws_automatically(const Crystal& crystal) {
  return crystal.parameters().mosaic_spread_deg && !crystal.given_domains();
}

/// Rising.
std::vector<double> distinct_wavenumbers(const Beam& beam) {
  std::vector<double> wavenumbers = beam.lines().wavelengths_A;
  for (double& each : wavenumbers) {
    each = 1 / each;
  }
  std::ranges::sort(wavenumbers);
  wavenumbers.erase(std::ranges::unique(wavenumbers).begin(), wavenumbers.end());
  return wavenumbers;
}

/// The median step in energy between channels, over their mean energy. It is 0 for a few separate
/// lines, such as Kα₁ and Kα₂, which stand for nothing between them.
double channel_step(const Beam& beam) {
  const std::vector<double> wavenumbers = distinct_wavenumbers(beam);
  std::vector<double> gaps(wavenumbers.size());
  std::adjacent_difference(wavenumbers.begin(), wavenumbers.end(), gaps.begin());
  gaps.erase(gaps.begin());
  std::ranges::sort(gaps);
  const bool is_few = !beam.parameters().spectrum && wavenumbers.size() < fewest_uneven_channels;
  const bool is_even = gaps.size() > 1 && gaps.back() - gaps.front() < 1e-6 * gaps.front();
  if (gaps.empty() || (is_few && !is_even)) {
    return 0;
  }
  return (gaps[gaps.size() / 2] + gaps[(gaps.size() - 1) / 2]) / 2 / mean_of(wavenumbers, {});
}

/// Names only a count that is allowed, and "auto" only where it would pick enough.
std::string remedy_for(double least, double most, double most_picked) {
  if (least > most) {
    return worded("it would take ", least, ", over the limit of ", most, ": give smaller domains");
  }
  return worded("give at least ", least, least <= most_picked ? ", or \"auto\"" : "");
}

std::string within_limit(const std::string& remedy, double sources) {
  return sources > limits::sources
             ? "enough would be over the limit on sources: give smaller domains"
             : remedy;
}

/// Works out the samples of one shot.
class Counts {
public:
  Counts(const Shot& shot, const Detector& detector, const StructureFactors* amplitudes)
      : shot_(shot), detector_(detector), amplitudes_(amplitudes), bare_(bare(shot, detector)),
        spots_(sharpness_of(bare_, detector.resolved(), amplitudes)) {
    bare_.noise.reset();
    for (const Sharpness& each : spots_) {
      turn_ = std::max(turn_, each.turn);
      ray_ = std::max(ray_, each.turn > 0 ? each.ray : 0);
    }
  }

  [[nodiscard]] Shot picked(Picking picking) const {
    refuse_lit_volumes(picking);
    exabragg::Shot counted = bare_;
    if (!is_settled(counted)) {
      validate(counted, detector_.resolved(), amplitudes_);
    }
    pick_counts(counted, detector_.resolved(), amplitudes_, picking);
    Shot shot = shot_;
    shot.sampling.oversample.given = counted.oversample;
    if (shot.scan) {
      ScanParameters scan = shot.scan->parameters();
      scan.steps = counted.scan.step_count();
      shot.scan = Scan(scan);
    }
    for (std::size_t i = 0; i < spots_.size(); ++i) {
      if (draws_automatically(shot.lattices[i])) {
        const double most = std::min(room_for_domains(counted.scan), most_picked_domains);
        shot.lattices[i] = with_domains(shot.lattices[i], spots_[i], most, picking);
      }
    }
    pick_sources(shot);
    return shot;
  }

  [[nodiscard]] std::vector<Shortfall> shortfalls() const {
    std::vector<Shortfall> found;
    const auto check = [&](std::string_view key, std::int64_t used, double least, double most,
                           double most_picked) {
      if (static_cast<double>(used) < least) {
        found.push_back({key, used, remedy_for(std::ceil(least), most, most_picked)});
      }
    };
    double all_domains = 0;
    for (const Crystal& crystal : shot_.lattices) {
      all_domains += static_cast<double>(crystal.domain_count());
    }
    for (std::size_t i = 0; i < spots_.size(); ++i) {
      const Crystal& crystal = shot_.lattices[i];
      const bool is_drawn = crystal.spread().has_value();
      check("sampling.oversample", bare_.oversample.value_or(1), spots_[i].pixel / coarsest_step,
            limits::oversample, limits::picked_oversample);
      check("scan.steps", bare_.scan.step_count(),
            spots_[i].turn * std::abs(bare_.scan.width_deg) * degree / coarsest_step,
            std::floor(limits::orientations / all_domains), limits::picked_steps);
      check(is_drawn ? "crystal.mosaic_domains" : "crystal.mosaic_rotations",
            crystal.domain_count(), domains_for(crystal, spots_[i], coarsest_scatter),
            room_for_domains(bare_.scan), is_drawn ? most_picked_domains : 0);
    }
    add_source_shortfalls(found);
    return found;
  }

private:
  [[nodiscard]] double room_for_domains(const exabragg::Scan& scan) const {
    return std::floor(limits::orientations /
                      static_cast<double>(scan.step_count() * std::ssize(spots_)));
  }

  [[nodiscard]] double channel_parts() const {
    return channel_step(shot_.beam) * turn_ / coarsest_step;
  }

  /// The steps of the beam's fan, if they will do for the spots, or else more.
  [[nodiscard]] double enough_directions() const {
    const auto steps = static_cast<double>(shot_.beam.fan_steps());
    const double width = std::ranges::max(shot_.beam.parameters().divergence_mrad.value_or(0)) *
                         1e-3 / fwhm_per_sigma * std::max(turn_, ray_) / coarsest_step;
    // n quantiles of a Gaussian lie this over n of its σ apart, at z σ from its middle.
    const auto gap_at = [](double z) { return std::sqrt(2 * pi) * std::exp(z * z / 2); };
    return gap_at(1) * width <= steps ? steps
                                      : std::ceil(gap_at(2) * width); // Some see only tails.
  }

  void add_source_shortfalls(std::vector<Shortfall>& found) const {
    const Beam& beam = shot_.beam;
    if (const double parts = channel_parts(); parts > static_cast<double>(shot_.channel_parts)) {
      const std::int64_t distinct = std::ssize(distinct_wavenumbers(beam));
      const double least = std::ceil(static_cast<double>(distinct) * parts);
      const double width_eV =
          channel_step(beam) * beam.mean_energy_eV() * static_cast<double>(distinct) / least;
      found.push_back(
          {"beam.spectrum.channels", distinct,
           within_limit(worded("give at least ", least, " over the same energies, with any ",
                               "channel_width_eV at ", shown(width_eV, 3), " or less"),
                        least * beam.fan_size(beam.fan_steps()))});
    }
    if (const double least = enough_directions(); least > static_cast<double>(beam.fan_steps())) {
      const double sources = least > most_divergence_steps
                                 ? limits::sources + 1
                                 : lines() * beam.fan_size(std::llround(least));
      found.push_back({"beam.divergence_steps", beam.fan_steps(),
                       within_limit(worded("give at least ", least), sources)});
    }
  }

  [[nodiscard]] double lines() const {
    return static_cast<double>(shot_.beam.lines().wavelengths_A.size());
  }

  [[nodiscard]] Crystal with_domains(const Crystal& crystal, const Sharpness& spots, double most,
                                     Picking picking) const {
    const double scatter = picking == Picking::strict ? picked_scatter : coarsest_scatter;
    if (const double least = std::ceil(domains_for(crystal, spots, scatter)); least > most) {
      refuse("crystal.mosaic_domains would have to be ", least, " for spots so sharp, and no more ",
             "than ", most, " is picked here: give smaller domains, or a number of your own",
             other_way(picking));
    }
    const double enough =
        std::max(std::ceil(domains_for(crystal, spots, picked_scatter)), fewest_picked_domains);
    CrystalParameters counted = crystal.parameters();
    counted.mosaic_domains = std::llround(std::max(std::min(enough, most), 1.0));
    return crystal.with(std::move(counted));
  }

  /// A table of amplitudes for each source fixes their number.
  void pick_sources(Shot& shot) const {
    const Beam& beam = shot_.beam;
    const auto fewest = static_cast<double>(beam.fan_steps());
    double parts = 1;
    double steps = fewest;
    if (amplitudes_ == nullptr || amplitudes_->tables() <= 1) {
      const auto& spectrum = beam.parameters().spectrum;
      if (spectrum && (spectrum->picked_channels || !has_counts(shot_, detector_))) {
        parts = std::max(std::ceil(channel_parts()), 1.0);
      }
      steps = beam.given_steps() ? steps : enough_directions();
    }
    const double sources = lines() * parts * beam.fan_size(std::llround(steps));
    if ((parts > 1 || steps > fewest) &&
        (steps > most_divergence_steps || sources > limits::sources)) {
      refuse("beam.divergence_steps and beam.spectrum.channels would have to make ", sources,
             " sources for spots so sharp: give smaller domains, or numbers of your own");
    }
    if (beam.parameters().divergence_mrad && !beam.given_steps()) {
      BeamParameters counted = beam.parameters();
      counted.divergence_steps = std::llround(steps);
      shot.beam = beam.with(std::move(counted));
    }
    shot.channel_parts = std::llround(parts);
  }

  /// The discrete method scatters from a point.
  void refuse_lit_volumes(Picking picking) const {
    const double widening = picking == Picking::strict ? strict_widening : usual_widening;
    for (std::size_t i = 0; i < spots_.size(); ++i) {
      const Crystal& crystal = shot_.lattices[i];
      const Sharpness& spots = spots_[i];
      if (const auto lit = spots.turn > 0 ? crystal.lit_volume(shot_.beam) : std::nullopt) {
        const double slant = std::min(spots.turn / spots.ray, 1.0);
        const double width = 1e-3 * std::max(lit->across_um, slant * lit->along_um) * spots.source;
        if (width * width > widening * (1 + spots.pixel * spots.pixel / 12)) {
          const CrystalParameters& p = crystal.parameters();
          refuse(p.size_um ? "crystal.size_um = " + shown(numbers_of(*p.size_um))
                           : "crystal.illuminated_volume_um3 = " +
                                 shown(p.illuminated_volume_um3.value_or(0)),
                 " widens the spots, which the discrete method cannot render: give ",
                 "crystal.illuminated_fwhm_um = 0 to scatter from a point", other_way(picking));
        }
      }
    }
  }

  /// A shot is sampled strictly only where the continuous method misses its bound.
  [[nodiscard]] std::string other_way(Picking picking) const {
    const auto keys =
        picking == Picking::strict ? std::nullopt : continuous_keys(shot_, detector_, amplitudes_);
    return keys ? ". Better, give " + *keys : "";
  }

  const Shot& shot_;
  const Detector& detector_;
  const StructureFactors* amplitudes_;
  exabragg::Shot bare_;
  std::vector<Sharpness> spots_;
  double turn_ = 0, ray_ = 0;
};

} // namespace

bool lacks_no_count(const Shot& shot) {
  const BeamParameters& beam = shot.beam.parameters();
  return shot.sampling.oversample.given && (!beam.divergence_mrad || beam.divergence_steps) &&
         !(beam.spectrum && beam.spectrum->picked_channels) &&
         (!shot.scan || shot.scan->resolved().steps) &&
         std::ranges::none_of(shot.lattices, draws_automatically);
}

Shot with_counts(const Shot& shot, const Detector& detector, const StructureFactors* amplitudes,
                 Picking picking) {
  return Counts(shot, detector, amplitudes).picked(picking);
}

std::vector<Shortfall> shortfalls_of(const Shot& shot, const Detector& detector,
                                     const StructureFactors* amplitudes) {
  return Counts(shot, detector, amplitudes).shortfalls();
}

std::optional<std::string> continuous_keys(Shot shot, const Detector& detector,
                                           const StructureFactors* amplitudes) try {
  shot.sampling.method = Method::continuous;
  shot.sampling.oversample = automatic;
  shot.channel_parts = 1;
  BeamParameters beam = shot.beam.parameters();
  beam.divergence_steps.reset();
  shot.beam = shot.beam.with(std::move(beam));
  if (shot.scan) {
    ScanParameters scan = shot.scan->parameters();
    scan.steps = automatic;
    shot.scan = Scan(scan);
  }
  bool needs_gauss = false;
  bool needs_normal = false;
  for (Crystal& crystal : shot.lattices) {
    CrystalParameters changed = crystal.parameters();
    needs_gauss |= changed.shape != Shape::gauss;
    changed.shape = Shape::gauss;
    changed.mosaic_domains.reset();
    if (const auto mosaic = crystal.spread();
        mosaic && mosaic->method != MosaicMethod::normal &&
        (mosaic->method == MosaicMethod::nanobragg || !mosaic->spread_deg.is_even())) {
      needs_normal = true;
      changed.mosaic_method = MosaicMethod::normal;
    }
    crystal = crystal.with(std::move(changed));
  }
  Detector uncounted = detector;
  uncounted.picked_layers = true;
  validate(resolved(shot, uncounted), detector.resolved(), amplitudes);
  return worded(R"(sampling.method = "continuous")",
                needs_normal ? R"( and crystal.mosaic_method = "normal")" : "",
                needs_gauss ? R"( and crystal.shape = "gauss")" : "",
                ", with no numbers of samples");
} catch (const InputError&) {
  return std::nullopt;
}

} // namespace exabragg::experiment
