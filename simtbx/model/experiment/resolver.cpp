#include "simtbx/model/experiment/resolver.hpp"

#include "simtbx/model/digest.hpp"
#include "simtbx/model/experiment/counts.hpp"
#include "simtbx/model/experiment/plausibility.hpp"
#include "simtbx/model/experiment/sample.hpp"
#include "simtbx/model/experiment/warnings.hpp"
#include "simtbx/model/linearity.hpp"

#include <map>

namespace exabragg::experiment {

using namespace detail;

namespace {

constexpr std::size_t outermost_count = 32;

/// What the check of a shot's counts depends on, apart from the cell and the spectrum's detail.
std::uint64_t settings_of(const Shot& shot) {
  const std::vector<double>& wavelengths_A = shot.beam.lines().wavelengths_A;
  const double band = std::abs(wavelengths_A.back() / wavelengths_A.front() - 1);
  const exabragg::Scan scan = shot.scan ? shot.scan->resolved() : exabragg::Scan{};
  Digest digest;
  digest.add(shot.sampling.oversample.given, shot.sampling.d_min_A, scan.steps, scan.width_deg,
             std::trunc(10 * wavelengths_A.front()), wavelengths_A.size(),
             std::trunc(4 * std::log(band + 1e-9)), shot.beam.parameters().divergence_mrad,
             shot.beam.given_steps());
  for (const Crystal& crystal : shot.lattices) {
    const CrystalParameters& p = crystal.parameters();
    const LitVolume lit = crystal.lit_volume(shot.beam).value_or(LitVolume{});
    digest.add(p.cells, p.domain_size_A, p.mosaic_spread_deg, crystal.domain_count(), lit.across_um,
               lit.along_um);
  }
  return digest.value();
}

std::vector<Vec3> outermost_of(const StructureFactors& amplitudes,
                               const std::optional<UnitCell>& unit_cell) {
  const MillerBox& box = amplitudes.box();
  // Without a cell, the list is taken to reach as far along each axis.
  const auto reach = [&](int axis) { return 1.0 * std::max({-box.low[axis], box.high[axis], 1}); };
  const Mat3 reciprocal_cell = inverse(unit_cell ? standard_vectors("unit_cell", *unit_cell)
                                                 : diagonal(Vec3{reach(0), reach(1), reach(2)}));
  std::multimap<double, Vec3> longest;
  for (int h = box.low.x; h <= box.high.x; ++h) {
    for (int k = box.low.y; k <= box.high.y; ++k) {
      for (int l = box.low.z; l <= box.high.z; ++l) {
        const Miller index{h, k, l};
        const double length2 = norm2(reciprocal_cell * index.as<double>());
        if (amplitudes.rows()[box.position(index)] >= 0 &&
            (longest.size() < outermost_count || length2 > longest.begin()->first)) {
          longest.emplace(length2, index.as<double>());
        }
        if (longest.size() > outermost_count) {
          longest.erase(longest.begin());
        }
      }
    }
  }
  std::vector<Vec3> indices;
  indices.reserve(longest.size());
  for (const auto& entry : longest) {
    indices.push_back(entry.second);
  }
  return indices;
}

/// Whether the detector moves so far that the rings of a background image are plainly misplaced.
bool displaces_image(const Shot& shot, const Detector& detector) {
  constexpr double share_of_distance = 0.02;
  const Panel& panel = detector.resolved().panels().front();
  return norm(shot.detector_shift_mm) > share_of_distance * dot(panel.origin_mm, panel.normal()) &&
         std::ranges::any_of(shot.backgrounds, [](const Background& each) { return !!each.image; });
}

} // namespace

exabragg::Shot Resolver::resolve(Shot shot) const {
  separate(shot.lattices);
  check(shot);
  return settle(std::move(shot)).resolved;
}

void Resolver::check(const Shot& shot) const {
  for (const Slip& slip : slips_in(shot, structure_)) {
    if (is_new(slip.kind)) {
      warn(slip.message);
    }
  }
  if (displaces_image(shot, detector_) && is_new("image")) {
    warn("the detector moves by " + shown(norm(shot.detector_shift_mm), 3) +
         " mm, and a background image stays on its pixels: for rings that follow the geometry, "
         "give the background as a material or a curve");
  }
}

Settled Resolver::settle(Shot shot) const {
  for (Crystal& crystal : shot.lattices) {
    crystal.history.contents = crystal.has_size() ? contents_ : nullptr;
  }
  renew_samples(shot);
  std::erase_if(shot.backgrounds, [](const Background& each) { return each.of_sample; });
  for (const Crystal& crystal : shot.lattices) {
    if (const auto& sample = crystal.history.sample) {
      add_backgrounds(shot.backgrounds, crystal, *sample, shot.beam.mean_energy_eV());
    }
  }
  if (method_of(shot, detector_) == Method::discrete) {
    return sampled(std::move(shot), Picking::usual);
  }
  const bool is_named = shot.sampling.method.given.has_value();
  shot.sampling.method = Method::continuous;
  exabragg::Shot integrated = resolved_with_samples(shot, detector_);
  const StructureFactors* amplitudes = structure_.amplitudes.get();
  if (const auto cause = beyond_the_bound(integrated, detector_.resolved(), amplitudes)) {
    // What is wrong in any case needs no word on the bound.
    validate(integrated, detector_.resolved(), amplitudes);
    if (!is_named) {
      return fall_back(*cause, [&] { return sampled(shot, Picking::strict); });
    }
    if (is_new("bound")) {
      warn(off_the_bound(*cause) +
           R"(; compare some spots with sampling.method = "discrete", finely sampled)");
    }
  }
  return {std::move(shot), std::move(integrated)};
}

Settled Resolver::sampled(Shot shot, Picking picking) const {
  const StructureFactors* amplitudes = structure_.amplitudes.get();
  shot.sampling.method = Method::discrete;
  // A loop over orientations and spectra pays for the checks once.
  if (!lacks_no_count(shot) || settings_of(shot) != last_checked_) {
    shot = with_counts(shot, detector_, amplitudes, picking);
  }
  exabragg::Shot made = resolved_with_samples(shot, detector_);
  if (picking == Picking::strict) {
    validate(made, detector_.resolved(), amplitudes);
  }
  if (const std::uint64_t settings = settings_of(shot); settings != last_checked_) {
    for (const auto& [key, used, remedy] : shortfalls_of(shot, detector_, amplitudes)) {
      if (is_new(key)) {
        const auto keys = continuous_keys(shot, detector_, amplitudes);
        warn(worded("sampling is too coarse for the spots: ", key, " has ", used,
                    ", so single spots may be too bright or too faint; ", remedy,
                    keys ? ". Better, give " + *keys : ""));
      }
    }
    last_checked_ = settings;
  }
  return {std::move(shot), std::move(made)};
}

bool Resolver::is_new(std::string_view warning) const {
  const std::scoped_lock lock(mutex_);
  return warned_.insert(warning).second;
}

std::span<const Vec3> Resolver::outermost_indices() const {
  const std::scoped_lock lock(mutex_);
  if (!outermost_) {
    outermost_ = structure_.amplitudes ? outermost_of(*structure_.amplitudes, structure_.unit_cell)
                                       : std::vector<Vec3>{};
  }
  return *outermost_;
}

} // namespace exabragg::experiment
