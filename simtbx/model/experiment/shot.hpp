// One exposure as a job describes it, and the kernel's shot that it stands for.
#pragma once

#include "simtbx/model/experiment/background.hpp"
#include "simtbx/model/experiment/beamstop.hpp"
#include "simtbx/model/experiment/crystal.hpp"
#include "simtbx/model/experiment/detector.hpp"
#include "simtbx/model/experiment/noise.hpp"
#include "simtbx/model/experiment/scan.hpp"

namespace exabragg::experiment {

template <>
inline constexpr auto names_of<Method> =
    std::to_array<std::string_view>({"discrete", "continuous"});

struct Sampling {
  /// By default it is continuous wherever that holds its bound and no number of samples is given.
  Or<Method, Automatic> method{};
  Count oversample{};              ///< The discrete method's sub-pixels along each axis.
  std::optional<double> d_min_A{}; ///< Crystals scatter to this resolution only.
};

template <> struct Declaration<Sampling> {
  static constexpr std::string_view table = "sampling";
  static void each(auto& p, const auto& key) {
    key("method", p.method);
    key("oversample", p.oversample, Rule{{{1, limits::oversample}}});
    key("d_min_A", p.d_min_A, Rule{limits::d_min_A});
  }
};

struct Shot {
  Beam beam;
  std::vector<Crystal> lattices{};
  std::vector<Background> backgrounds{};
  std::optional<Scan> scan{};
  std::optional<Beamstop> beamstop{};
  std::optional<Noise> noise{};
  Sampling sampling{};
  Vec3 detector_shift_mm{};
  std::optional<std::int64_t> number{}; ///< It keys the noise. Otherwise, what is rendered does.
  std::int64_t structure = 0;           ///< Which of a series' sets of amplitudes it uses.
  std::vector<int> tables{};      ///< Each source's table of amplitudes; by default its own number.
  std::int64_t channel_parts = 1; ///< The discrete method cuts each channel into so many.
};

/// Whether any number of samples is given.
bool has_counts(const Shot& shot, const Detector& detector);
/// The method that it names, or else the discrete one if the other would refuse it.
Method method_of(const Shot& shot, const Detector& detector);

/// The shot as it stands, under that method. It picks no number of samples and gives no warning,
/// as a Resolver does. Throws InputError.
exabragg::Shot resolved(const Shot& shot, const Detector& detector);
/// The same for a shot whose crystals have its own samples in their histories.
exabragg::Shot resolved_with_samples(const Shot& shot, const Detector& detector);
/// Gives them those.
void renew_samples(Shot& shot);
/// The same without what may be slow to make: the beam's fan, the mosaic and the bands of energy.
exabragg::Shot bare(const Shot& shot, const Detector& detector);

} // namespace exabragg::experiment
