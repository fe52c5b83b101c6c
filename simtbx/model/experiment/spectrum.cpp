#include "simtbx/model/experiment/spectrum.hpp"

#include "simtbx/model/beam.hpp"
#include "simtbx/model/experiment/forms.hpp"
#include "simtbx/model/experiment/random.hpp"

#include <numeric>

namespace exabragg::experiment {

using namespace detail;

namespace {

constexpr std::int64_t usual_channels = 31;
/// The continuous method integrates a channel that stays within this factor of its energy.
constexpr double widest_channel = 4;

/// Even channels.
struct Grid {
  std::size_t count;
  double width_eV;

  /// From the middle of them all to that of a channel, whose edges lie at half numbers.
  [[nodiscard]] double offset_eV(double channel) const {
    return (channel - static_cast<double>(count - 1) / 2) * width_eV;
  }
};

/// What is not given fills the span.
Grid grid_of(double span_eV, std::optional<std::int64_t> channels, std::optional<double> width_eV) {
  constexpr std::string_view key = "beam.spectrum.channel_width_eV";
  if (width_eV && !channels) {
    require_within(key, *width_eV, span_eV / limits::sources, 1e6);
    channels = std::llround(std::ceil(span_eV / *width_eV - 1e-9));
  }
  const auto count = static_cast<double>(channels.value_or(usual_channels));
  require_within("beam.spectrum.channels", count, 1, limits::sources);
  if (width_eV) {
    require_within(key, *width_eV, 1e-9, 1e6);
  }
  return {static_cast<std::size_t>(count), width_eV.value_or(span_eV / count)};
}

std::pair<SpectrumParameters, Grid> envelope_of(const GaussianParameters& given) {
  const double energy = checked_energy("beam.spectrum.energy_eV", given.energy_eV);
  require_within("beam.spectrum.bandwidth_eV", given.bandwidth_eV, 1e-6, energy / 2);
  const Grid grid = grid_of(3 * given.bandwidth_eV, given.channels, given.channel_width_eV);
  const auto halvings = [&](double offset) { return std::pow(2 * offset / given.bandwidth_eV, 2); };
  const double fewest = halvings(grid.count % 2 == 0 ? grid.width_eV / 2 : 0);
  SpectrumParameters envelope{std::vector<double>(grid.count), std::vector<double>(grid.count)};
  for (std::size_t channel = 0; channel < grid.count; ++channel) {
    const double offset = grid.offset_eV(static_cast<double>(channel));
    envelope.energies_eV[channel] = energy + offset;
    envelope.weights[channel] = std::exp2(fewest - halvings(offset));
  }
  return {std::move(envelope), grid};
}

/// The power of chaotic light at even samples of energy, with a mean of 1. Its autocorrelation has
/// a full width at half maximum of `width` samples, which is at least 3.
///
/// In the partial-coherence method (Pfeifer et al., Opt. Lett. 35, 3441, 2010) the field is white
/// noise under a Gaussian pulse. In energy, that is white noise convolved with a Gaussian. Noise at
/// every third of a width, or closer, leaves the field's variance even to 1e-6.
std::vector<double> chaotic_power(std::size_t samples, double width, Random random) {
  const double stride = std::floor(width / 3);
  const double sigma = width / fwhm_per_sigma / stride; // In steps of the noise.
  const auto reach = static_cast<std::size_t>(std::ceil(4 * sigma));
  const auto phases = static_cast<std::size_t>(std::min(stride, static_cast<double>(samples)));
  const std::size_t steps = (samples + phases - 1) / phases;
  const std::size_t taps = 2 * reach + 2;
  std::vector<double> noise(2 * (steps + taps)); // Real and imaginary parts in turn.
  for (std::size_t i = 0; i < noise.size(); i += 2) {
    std::ranges::copy(random.normal_pair(), &noise[i]);
  }
  std::vector<double> power(steps * phases);
  std::vector<double> field(2 * steps);
  for (std::size_t phase = 0; phase < phases; ++phase) {
    const double centre = static_cast<double>(reach) + static_cast<double>(phase) / stride;
    std::ranges::fill(field, 0);
    double variance = 0;
    for (std::size_t tap = 0; tap < taps; ++tap) {
      const double weight = std::exp(-std::pow((static_cast<double>(tap) - centre) / sigma, 2) / 2);
      variance += 2 * weight * weight;
      for (std::size_t i = 0; i < field.size(); ++i) {
        field[i] += weight * noise[2 * tap + i];
      }
    }
    for (std::size_t step = 0; step < steps; ++step) {
      power[step * phases + phase] =
          (std::pow(field[2 * step], 2) + std::pow(field[2 * step + 1], 2)) / variance;
    }
  }
  return power;
}

/// The distinct energies of a spectrum, rising, with the edges of their channels.
struct Channels {
  std::vector<double> centres, edges;

  /// There are no edges if there is one energy. The end channels reach as far out as in.
  explicit Channels(std::vector<double> energies) : centres(std::move(energies)) {
    std::ranges::sort(centres);
    centres.erase(std::ranges::unique(centres).begin(), centres.end());
    const std::size_t last = centres.size() - 1;
    for (std::size_t i = 0; last > 0 && i <= last + 1; ++i) {
      const double below = i > 0 ? centres[i - 1] : 2 * centres[0] - centres[1];
      const double above = i <= last ? centres[i] : 2 * centres[last] - centres[last - 1];
      edges.push_back((above + below) / 2);
    }
  }

  [[nodiscard]] std::size_t place_of(double energy) const {
    return static_cast<std::size_t>(std::ranges::lower_bound(centres, energy) - centres.begin());
  }
};

/// Linear between the rising knots, and level beyond them.
double interpolated(double x, const std::vector<double>& knots, const std::vector<double>& values) {
  const auto next = static_cast<std::size_t>(std::ranges::upper_bound(knots, x) - knots.begin());
  if (next == 0 || next == knots.size()) {
    return next == 0 ? values.front() : values.back();
  }
  return std::lerp(values[next - 1], values[next],
                   (x - knots[next - 1]) / (knots[next] - knots[next - 1]));
}

} // namespace

double checked_energy(std::string_view key, double energy_eV) {
  if (1 <= energy_eV && energy_eV < energies_eV.low) {
    refuse(key, " = ", shown(energy_eV), ": give eV, so that ", shown(energy_eV), " keV is ",
           shown(1000 * energy_eV));
  }
  require_within(key, energy_eV, energies_eV);
  return energy_eV;
}

double mean_of(std::span<const double> values, std::span<const double> weights) {
  double sum = 0;
  double total = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double weight = weights.empty() ? 1 : weights[i];
    sum += weight * values[i];
    total += weight;
  }
  return sum / total;
}

Spectrum::Spectrum(SpectrumParameters parameters) : parameters_(std::move(parameters)) {
  const auto& [energies, weights] = parameters_;
  if (weights.size() != energies.size()) {
    refuse("beam.spectrum.weights has ", weights.size(), " entries: give ", energies.size(),
           " numbers, one for each energy");
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (!std::isfinite(total) || total <= 0 || std::ranges::min(weights) < 0) {
    refuse("beam.spectrum.weights: give finite numbers from 0 up, not all of them 0");
  }
  for (const double energy : energies) {
    checked_energy("beam.spectrum.energies_eV", energy);
  }
}

Spectrum Spectrum::gaussian(const GaussianParameters& parameters) {
  Spectrum spectrum(envelope_of(parameters).first);
  spectrum.picked_channels = !parameters.channels && !parameters.channel_width_eV;
  return spectrum;
}

Spectrum Spectrum::sase(const SaseParameters& parameters) {
  require_ranges(parameters);
  auto [pulse, grid] = envelope_of({parameters.energy_eV, parameters.bandwidth_eV,
                                    parameters.channels, parameters.channel_width_eV});
  require_within("beam.spectrum.spike_width_eV", parameters.spike_width_eV,
                 static_cast<double>(grid.count) * grid.width_eV / limits::sources, 1e6);
  const double width = parameters.spike_width_eV / grid.width_eV;
  const double fine = std::ceil(3 / width); // Samples in a channel.
  const auto samples = static_cast<std::size_t>(fine);
  const std::vector<double> power = chaotic_power(grid.count * samples, std::max(width * fine, 3.0),
                                                  Random(parameters.seed, "sase"));
  for (std::size_t channel = 0; channel < grid.count; ++channel) {
    pulse.weights[channel] *= mean_of(std::span(power).subspan(channel * samples, samples), {});
  }
  Spectrum spectrum(std::move(pulse));
  spectrum.picked_channels = !parameters.channels && !parameters.channel_width_eV;
  spectrum.is_pulse = true;
  return spectrum;
}

Spectrum Spectrum::rebinned(const RebinningParameters& grid) const {
  if (!grid.channel_width_eV && !grid.channels) {
    refuse("beam.spectrum: to rebin, give channel_width_eV, channels or both");
  }
  const auto& [energies, weights] = parameters_;
  const Channels old(energies);
  if (old.edges.empty()) {
    refuse("beam.spectrum has one energy, so it cannot be rebinned");
  }
  std::vector<double> below(old.edges.size()); // The photons below each edge.
  for (std::size_t i = 0; i < energies.size(); ++i) {
    below[old.place_of(energies[i]) + 1] += weights[i];
  }
  std::partial_sum(below.begin(), below.end(), below.begin());
  const double lowest = old.edges.front();
  const double highest = old.edges.back();
  const bool is_window = grid.channel_width_eV && grid.channels;
  double middle = is_window ? mean_of(energies, weights) : (lowest + highest) / 2;
  if (grid.energy_eV) {
    middle = checked_energy("beam.spectrum.energy_eV", *grid.energy_eV);
  }
  const Grid even = grid_of(2 * std::max(highest - middle, middle - lowest), grid.channels,
                            grid.channel_width_eV);
  const auto photons_below = [&](double channel) {
    return interpolated(middle + even.offset_eV(channel), old.edges, below);
  };
  SpectrumParameters made;
  for (std::size_t i = 0; i < even.count; ++i) {
    const auto channel = static_cast<double>(i);
    made.energies_eV.push_back(middle + even.offset_eV(channel));
    made.weights.push_back(
        std::max(photons_below(channel + 0.5) - photons_below(channel - 0.5), 0.0));
  }
  if (std::ranges::max(made.weights) == 0) {
    refuse("beam.spectrum.energy_eV = ", shown(middle), ": these channels hold no photons; the ",
           "spectrum runs from ", shown(lowest), " to ", shown(highest), " eV");
  }
  Spectrum spectrum(std::move(made));
  spectrum.is_pulse = is_pulse;
  return spectrum;
}

Spectrum Spectrum::divided(std::int64_t parts) const {
  const std::vector<std::array<double, 2>> bounds = bounds_eV();
  SpectrumParameters made;
  for (std::size_t channel = 0; channel < bounds.size(); ++channel) {
    const auto [low, high] = bounds[channel];
    for (std::int64_t part = 0; part < parts; ++part) {
      made.energies_eV.push_back(low + (high - low) * (static_cast<double>(part) + 0.5) /
                                           static_cast<double>(parts));
      made.weights.push_back(parameters_.weights[channel]);
    }
  }
  return bounds.empty() ? *this : Spectrum(std::move(made));
}

Spectrum Spectrum::centred_on(double energy_eV) const {
  SpectrumParameters moved = parameters_;
  const double shift = energy_eV - mean_of(moved.energies_eV, moved.weights);
  for (double& energy : moved.energies_eV) {
    energy += shift;
  }
  Spectrum spectrum(std::move(moved));
  spectrum.picked_channels = picked_channels;
  spectrum.is_pulse = is_pulse;
  return spectrum;
}

std::vector<std::array<double, 2>> Spectrum::bounds_eV() const {
  const auto& [energies, weights] = parameters_;
  const Channels channels(energies);
  std::vector<std::array<double, 2>> bounds(channels.edges.empty() ? 0 : energies.size());
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    const std::size_t place = channels.place_of(energies[i]);
    const double low = channels.edges[place];
    const double high = channels.edges[place + 1];
    const bool is_wide = low < energies[i] / widest_channel || high > energies[i] * widest_channel;
    if (is_wide && weights[i] > 0) {
      refuse("beam.spectrum: the channel at ", shown(energies[i]), " eV would reach from ",
             shown(low), " to ", shown(high), " eV: give narrower channels, or list separate ",
             "lines as beam.wavelengths_A and beam.weights");
    }
    bounds[i] = is_wide ? std::array{energies[i], energies[i]} : std::array{low, high};
  }
  return bounds;
}

} // namespace exabragg::experiment
