// How the shots of a series differ from a typical one. A shot depends only on this and its number.
#pragma once

#include "simtbx/model/experiment/shot.hpp"
#include "simtbx/model/experiment/structure.hpp"
#include "simtbx/model/experiment/variable.hpp"

#include <map>

namespace exabragg::experiment {

inline constexpr std::int64_t most_shots = 1'000'000'000;

/// The models of one measured image, which a shot takes in place of the typical shot's.
struct Record {
  double energy_eV = 0;
  Vec3 direction{};
  Mat3 cell_A{};
  std::optional<double> domain_size_A{}, mosaic_spread_deg{};
  std::optional<Vec3> detector_shift_mm{};
};

using Spectra = std::function<Spectrum(Random random, std::int64_t number)>;
/// A new pulse in each shot. The seed among these parameters is not used.
Spectra new_pulses(const SaseParameters& laser);
/// Starting again at the end. Throws InputError unless they have one number of channels.
Spectra in_turn(std::vector<Spectrum> spectra);

/// The keys of a job's [shots] table.
struct Shots {
  std::optional<std::int64_t> count{}; ///< By default, that of the records.
  std::int64_t seed = 0;
  std::optional<AtRandom> orientation{}; ///< Gives every lattice of every shot a new one.
  /// By the names of variable_forms(), such as "intensity". Each has its own random stream.
  std::map<std::string, Variable> variables{};
  Spectra spectrum{};
  std::optional<double> blank_fraction{};    ///< The chance that a shot has no crystal.
  std::optional<double> dose_MGy{};          ///< Of one shot, for crystals without a size.
  std::optional<double> fading_A2_per_MGy{}; ///< 1 by default.
  std::vector<Record> records{};             ///< One for each shot, or none.
  bool is_numbered = true;                   ///< Whether a shot's number keys its noise.
};

template <> struct Declaration<Shots> {
  static constexpr std::string_view table = "shots";
  static void each(auto& p, const auto& key) {
    key("count", p.count, Rule{{{1, most_shots}}});
    key("seed", p.seed, Rule{seeds});
    key("blank_fraction", p.blank_fraction, Rule{{{0, 1}}});
    key("dose_MGy", p.dose_MGy, Rule{{{0, 1e6}}});
    key("fading_A2_per_MGy", p.fading_A2_per_MGy, Rule{{{0, 1e6}}});
  }
};

/// All that may vary, in a series with so many backgrounds and structures.
std::vector<Form> variable_forms(std::size_t backgrounds, std::size_t structures);

/// It needs no amplitudes, which may be slow to make. Any thread may call it.
class Variation {
public:
  /// `structures` is the number of sets of amplitudes that shots choose from. Throws InputError.
  Variation(Shot typical, Shots shots, const Detector& detector, std::size_t structures = 1);

  [[nodiscard]] std::int64_t count() const { return count_; }
  /// In any one shot.
  [[nodiscard]] std::size_t most_lattices() const { return most_lattices_; }
  /// Whether each frame goes on from the last. In random orientations, none does.
  [[nodiscard]] bool is_sweep() const;
  /// Whether any crystal has a size.
  [[nodiscard]] bool has_samples() const;
  /// Of each shot, for crystals without a size.
  [[nodiscard]] double given_dose_MGy() const { return shots_.dose_MGy.value_or(0); }
  [[nodiscard]] bool moves_detector() const;
  [[nodiscard]] bool changes_energy() const;
  [[nodiscard]] bool changes_cell() const;
  /// Whether a key sets this parameter. An offset that is left out goes with the read noise.
  [[nodiscard]] bool sets(std::string_view name) const { return setter_of(name) != nullptr; }
  /// Whether it may also differ from shot to shot.
  [[nodiscard]] bool varies(std::string_view name) const;
  /// How far along the typical beam the panels' centres lie on average, once they are shifted.
  [[nodiscard]] double distance_mm(Vec3 shift_mm) const;

  /// Which set of amplitudes a shot uses. Throws std::out_of_range, as draw() does.
  [[nodiscard]] std::size_t structure_of(std::int64_t number) const;
  /// A shot's noise, for which no amplitudes are needed.
  [[nodiscard]] std::optional<Noise> noise_of(std::int64_t number) const;
  /// `structure` is that set. Where there are several, each that has a cell brings it along.
  [[nodiscard]] Shot draw(std::int64_t number, const Structure& structure) const;

private:
  class Draws;

  void refuse_unused_keys();
  void check_combinations() const;
  void prepare_samples(bool keeps_orientation);
  [[nodiscard]] const Key* find(std::string_view name) const;
  [[nodiscard]] const Key* setter_of(std::string_view name) const;
  [[nodiscard]] Beam beam_of(Draws& draws) const;
  /// The area of a shot's beam over the typical one's.
  [[nodiscard]] double widening_of(const BeamParameters& beam) const;
  [[nodiscard]] std::vector<Crystal> lattices_of(Draws& draws, const Structure& structure) const;
  [[nodiscard]] Crystal crystal_of(const Crystal& typical, std::optional<Mat3> turn, Draws& draws,
                                   const Structure& structure) const;
  [[nodiscard]] Vec3 detector_shift_of(Draws& draws) const;

  Shot typical_;
  Shots shots_;
  std::size_t structures_;
  std::int64_t count_ = 0;
  std::size_t most_lattices_ = 0;
  std::vector<Key> keys_;
  std::vector<Body> renewed_;  ///< The random crystals that nothing else turns from shot to shot.
  double fading_A2_ = 0;       ///< The B factor that each shot adds.
  bool exposes_again_ = false; ///< Whether each shot has the crystals of the one before.
  std::shared_ptr<const std::vector<double>> fluences_so_far_;
  Vec3 detector_centre_mm_{};
};

} // namespace exabragg::experiment
