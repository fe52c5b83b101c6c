// Scattering by amorphous matter: molecules times the square of a tabulated form factor, and what
// their atoms give off at lower energies. Or else an image of the photons that each pixel takes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace exabragg {

class Detector;

/// The photons that each pixel absorbs in one exposure, in the order of the flat indices.
class BackgroundImage {
public:
  /// `shape` is [panel, slow, fast], or [rows, fast] for panels that are stacked by rows. A flat
  /// list needs none. Throws InputError.
  explicit BackgroundImage(std::vector<float> photons, std::vector<std::int64_t> shape = {});

  [[nodiscard]] std::span<const float> photons() const { return photons_; }
  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return shape_; }
  [[nodiscard]] double largest() const { return largest_; }
  [[nodiscard]] std::uint64_t digest() const { return digest_; }
  /// Refuses a detector of another shape.
  void require_fits(const Detector& detector) const;

private:
  std::vector<float> photons_;
  std::vector<std::int64_t> shape_;
  double largest_ = 0;
  std::uint64_t digest_ = 0;
};

struct Background {
  std::vector<double> stol_per_A{}; ///< sin θ / λ of each knot, strictly rising.
  std::vector<double> amplitudes{}; ///< F in electrons at each knot.
  double molecules = 0;
  double transmission = 1; ///< The share that the sample does not absorb, at the beam's energy.

  // From the rest, experiment::resolved() finds a shot's Inelastic for its beam and detector.
  std::optional<std::string> formula{}; ///< Of one molecule. Without it, the curve is all.
  bool compton = true, fluorescence = true;
  /// The formula of a column of 1 Å² along the mean way out of the sample, which absorbs each
  /// fluorescence line at its own energy.
  std::optional<std::string> way_out{};
  bool of_sample = false; ///< Whether it was made for a crystal with a size, or for its drop.

  /// In place of all the above. It stays on its pixels whatever the beam and the detector's shift,
  /// and only a beamstop dims it. Shots that share it upload it once.
  std::shared_ptr<const BackgroundImage> image{};
  double scale = 1; ///< A factor on the image.

  [[nodiscard]] double effective_molecules() const { return molecules * transmission; }
  /// What its photons are in proportion to.
  [[nodiscard]] double amount() const { return image ? scale : molecules; }
  void multiply(double factor) { (image ? scale : molecules) *= factor; }
};

/// Photons of one energy that leave the sample alike in all directions, unpolarized.
struct Fluorescence {
  double electrons2 = 0;
  std::optional<double> attenuation_length_mm{}; ///< In place of the sensor's own.
  double air_attenuation_per_mm = 0;
};

/// What all the backgrounds of a shot give off at lower energies than the beam's.
struct Inelastic {
  /// Its amplitudes are √S, the root of a molecule's incoherent scattering function.
  std::optional<Background> compton{};
  /// -d ln(signal) / d ln E of a photon, by which the detector sees the energy that one has lost.
  double compton_slope = 0;
  std::vector<Fluorescence> lines{};
};

/// Has the images follow a factor on the beam's photons, as curves do by themselves.
void scale_images(std::span<Background> backgrounds, double factor);

/// Throws InputError.
void validate(const Background& background);

} // namespace exabragg
