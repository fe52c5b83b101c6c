#include "simtbx/model/method.hpp"

#include "simtbx/model/error.hpp"

#include <algorithm>

namespace exabragg::detail {
namespace {

constexpr std::string_view discrete = "sampling.method = \"discrete\"";

void refuse_count(std::string_view key, std::optional<std::int64_t> count) {
  if (count && *count != 1) {
    refuse(key, " = ", *count,
           " has no meaning for the continuous method, which integrates: ", "remove it, or give ",
           discrete);
  }
}

void validate_continuous(const Shot& shot, const Sensor& sensor) {
  refuse_count("sampling.oversample", shot.oversample);
  refuse_count("detector.layers", shot.layers ? shot.layers : sensor.layers);
  refuse_count("scan.steps", shot.scan.steps);
  require_within("scan.width_deg", shot.scan.width_deg, limits::continuous_frame_deg);
  std::int64_t rotations = 0;
  for (const Crystal& crystal : shot.lattices) {
    if (crystal.shape != Shape::gauss) {
      refuse("the continuous method cannot integrate this crystal.shape: give \"gauss\", or ",
             discrete);
    }
    rotations += std::ssize(crystal.mosaic_rotations);
  }
  if (rotations * continuous_steps(shot.scan) > limits::orientations) {
    refuse("crystal.mosaic_rotations: ", rotations,
           " rotations over scan.width_deg = ", shot.scan.width_deg,
           " are too many: list fewer, or give crystal.mosaic_spread_deg");
  }
}

void validate_discrete(const Shot& shot) {
  const auto refuse_if = [](bool given, std::string_view key, std::string_view remedy) {
    if (given) {
      refuse(key, " needs sampling.method = \"continuous\", with Gaussian spots and no number of ",
             "samples: give that, or ", remedy);
    }
  };
  // Its kernel sums a pixel's steps without keeping them apart.
  refuse_if(shot.noise && shot.noise->dead_time.share > 0 && shot.scan.width_deg != 0 &&
                !shot.lattices.empty(),
            "noise.dead_time_s in a scan", "noise.dead_time_s = 0");
  refuse_if(!shot.beam.channels_eV.empty(), "beam.channels_eV", "list more wavelengths");
  refuse_if(shot.beam.divergence_mrad != std::array<double, 2>{}, "beam.divergence_mrad",
            "list directions");
  for (const Crystal& crystal : shot.lattices) {
    refuse_if(crystal.mosaic.has_value(), "crystal.mosaic", "list mosaic_rotations");
    refuse_if(crystal.illuminated_fwhm_um != Vec3{}, "crystal.illuminated_fwhm_um", "remove it");
  }
}

} // namespace

std::int64_t continuous_steps(const Scan& scan) {
  return std::max<std::int64_t>(std::llround(std::ceil(std::abs(scan.width_deg) - 1e-6)), 1);
}

bool has_halos(const Shot& shot) {
  return std::ranges::any_of(shot.lattices,
                             [](const Crystal& crystal) { return crystal.diffuse.has_value(); });
}

Method method_of(const Shot& shot, const Sensor& sensor) {
  const bool counted = shot.oversample || shot.scan.steps ||
                       (sensor.thickness_mm > 0 && (shot.layers || sensor.layers));
  const bool integrable = std::ranges::all_of(
      shot.lattices, [](const Crystal& crystal) { return crystal.shape == Shape::gauss; });
  return shot.method.value_or(integrable && !counted ? Method::continuous : Method::discrete);
}

void validate_method(const Shot& shot, const Sensor& sensor) {
  if (method_of(shot, sensor) == Method::continuous) {
    validate_continuous(shot, sensor);
  } else {
    validate_discrete(shot);
  }
}

} // namespace exabragg::detail
