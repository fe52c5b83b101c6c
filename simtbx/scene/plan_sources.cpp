#include "simtbx/scene/grouping.hpp"
#include "simtbx/scene/plan.hpp"

#include <tuple>

namespace exabragg::scene {
namespace {

/// By direction and then by k.
Slice add_channels(Plan& plan, const Beam& beam) {
  double total = 0;
  const Slice added = appended(plan.channels, [&] {
    for (std::size_t source = 0; source < beam.wavelengths_A.size(); ++source) {
      if (const double weight = beam.weight(source); weight > 0) {
        plan.channels.push_back(
            {1 / beam.wavelengths_A[source], weight, static_cast<int>(source), beam.table(source)});
        total += weight;
      }
    }
  });
  for (Channel& channel : part_of(plan.channels, added)) {
    channel.weight /= total;
  }
  const auto by_k = [](const Channel& channel) { return std::pair(channel.k, channel.source); };
  if (beam.directions.size() == 1) {
    std::ranges::sort(part_of(plan.channels, added), {}, by_k);
  } else {
    std::ranges::sort(part_of(plan.channels, added), {}, [&](const Channel& channel) {
      const Vec3 direction = beam.directions[channel.source];
      return std::tuple(direction.x, direction.y, direction.z, by_k(channel));
    });
  }
  return added;
}

/// Calls emit(run) for each run of channels that together(first, other) keeps together.
template <class Together, class Emit>
void for_each_run(Slice channels, const Together& together, const Emit& emit) {
  for (int first = channels.first; first < channels.end();) {
    int end = first + 1;
    while (end < channels.end() && together(first, end)) {
      ++end;
    }
    emit(Slice{first, end - first});
    first = end;
  }
}

void add_pencils(Plan& plan, const Beam& beam, Slice channels) {
  const auto direction_of = [&](int channel) {
    return beam.direction(plan.channels[channel].source);
  };
  for_each_run(
      channels, [&](int first, int other) { return direction_of(first) == direction_of(other); },
      [&](Slice run) {
        const Vec3 direction = unit(direction_of(run.first));
        const Vec3 axis = unit(beam.polarization_axis);
        const Vec3 electric =
            beam.kahn_factor > 0 ? unit(axis - dot(axis, direction) * direction) : Vec3{};
        plan.pencils.push_back({direction, electric, run, 0});
      });
}

/// The k between channels that are evenly spaced, as far as float32 could tell, or else 0.
double spacing_of(std::span<const Channel> channels) {
  const double spacing = (channels.back().k - channels.front().k) /
                         static_cast<double>(std::max<std::size_t>(channels.size() - 1, 1));
  double expected = channels.front().k;
  for (const Channel& channel : channels) {
    if (std::abs(channel.k - expected) > 1e-7 * spacing) {
      return 0;
    }
    expected += spacing;
  }
  return spacing;
}

void add_band(Plan& plan, int pencil, Slice channels) {
  const auto k_of = [&](int i) { return static_cast<float>(plan.channels[channels.first + i].k); };
  const float k_low = k_of(0);
  const float k_high = k_of(channels.count - 1);
  const int bins = k_high > k_low ? 2 * channels.count : 1;
  Band band{pencil,
            channels,
            k_low,
            k_high,
            {static_cast<int>(plan.channels_below.size()), bins},
            k_high > k_low ? static_cast<float>(bins) / (k_high - k_low) : 0};
  if (const double spacing = spacing_of(part_of(plan.channels, channels)); spacing > 0) {
    band.spacing = static_cast<float>(spacing);
    band.per_spacing = 1 / spacing;
  }
  int below = 0;
  for (int bin = 0; bin <= bins; ++bin) {
    while (below < channels.count && band.bin(k_of(below)) < bin) {
      ++below;
    }
    plan.channels_below.push_back(static_cast<std::uint8_t>(below));
  }
  plan.bands.push_back(band);
}

void add_bands(Plan& plan, Slice pencils, double longest_k, double longest_share) {
  const auto together = [&](int first, int other) {
    const double spread = plan.channels[other].k - plan.channels[first].k;
    return other - first < band_channels &&
           spread <= std::min(longest_k, longest_share * plan.channels[first].k);
  };
  for (int pencil = pencils.first; pencil < pencils.end(); ++pencil) {
    for_each_run(plan.pencils[pencil].channels, together,
                 [&](Slice run) { add_band(plan, pencil, run); });
  }
}

void add_bundles(Plan& plan, Slice bands, double width_per_A) {
  const auto direction_of = [&](const Band& band) { return plan.pencils[band.pencil].direction; };
  const auto coordinates = [&](const Band& band) {
    const Vec3 wave = double{band.k_high} * direction_of(band);
    return std::array{wave.x, wave.y, wave.z, double{band.k_low}, double{band.k_high}};
  };
  const auto emit = [&](std::span<Band> run, const auto& lowest, const auto& highest) {
    Vec3 mean{};
    for (const Band& band : run) {
      mean = multiply_add(1 / static_cast<double>(run.size()), direction_of(band), mean);
    }
    double divergence = 0;
    for (const Band& band : run) {
      divergence = std::max(divergence, norm(direction_of(band) - mean));
    }
    plan.bundles.push_back(
        {{static_cast<int>(run.data() - plan.bands.data()), static_cast<int>(run.size())},
         static_cast<float>(lowest[3]),
         static_cast<float>(highest[4]),
         mean.as<float>(),
         static_cast<float>(divergence)});
  };
  group_nearby(part_of(plan.bands, bands), width_per_A, coordinates, emit);
}

} // namespace

void plan_sources(Plan& plan, Exposure& exposure, const Beam& beam) {
  const Slice channels = add_channels(plan, beam);
  exposure.pencils = appended(plan.pencils, [&] { add_pencils(plan, beam, channels); });
}

void plan_bands(Plan& plan, Exposure& exposure, double longest_edge_A, double deflection,
                Method method) {
  // A spot is divided once for each band, so its size on the panel must not change much in one.
  const double longest_share = method == Method::continuous ? 0.08 : HUGE_VAL;
  const Slice bands = appended(plan.bands, [&] {
    add_bands(plan, exposure.pencils, band_length / (deflection * longest_edge_A), longest_share);
  });
  exposure.bundles =
      appended(plan.bundles, [&] { add_bundles(plan, bands, bundle_width / longest_edge_A); });
}

} // namespace exabragg::scene
