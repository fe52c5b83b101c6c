// A crystal that has a size, in its drop and its beam, during one frame.
#pragma once

#include "simtbx/model/course.hpp"
#include "simtbx/model/profile.hpp"
#include "simtbx/physics/lit_region.hpp"

namespace exabragg {

struct SizedBody {
  BodyShape shape = BodyShape::box;
  Vec3 size_um{};

  [[nodiscard]] double volume_um3() const;
  [[nodiscard]] double longest_um() const;
};

struct SampleSetting {
  SizedBody crystal{}, drop{}; ///< They are the same if there is no drop.
  Course course{};
  BeamProfile profile{};
  std::array<double, 2> beam_size_um{};
  std::optional<std::array<double, 2>> aperture_um{};

  /// μ at equal steps of 1 / λ, from `k_low` to `k_high`.
  std::vector<physics::InEach> attenuations_per_um{};
  double k_low = 0, k_high = 0;
  physics::InEach mean_per_um{};
  double MGy_per_fluence = 0; ///< For one photon on each µm².
  double fading_A2_per_MGy = 0;
  bool outruns_damage = false; ///< Whether a frame's own dose leaves its spots as they are.
  bool has_footprint = true;
};

class Sample {
public:
  /// A frame is taken at a pose for each degree, up to so many.
  static constexpr int most_poses = 90;
  static constexpr int most_cells_along = 32;

  /// What the beam lights at one pose. Volumes are weighted by the profile.
  struct Lit {
    physics::Pose pose;
    double volume_um3 = 0;
    double reached_um3 = 0; ///< Weighted also by the share of the beam that gets there.
    double passed_um3 = 0;  ///< Or by the share that gets through the whole sample.
    physics::Cells cell{};  ///< One cell that covers it all.
    double reach_um = 0;    ///< No lit point is much further from the origin.
    Vec3 middle_um{}, variances_um2{};
  };

  /// What a quadrature must resolve.
  struct Demand {
    double footprint_um;  ///< No wider cell is a Gaussian's worth of a spot.
    double decay_per_MGy; ///< β / 2d², for the finest spacing.
  };

  /// The stretches before a pose, of which those from `first_own` on are of its own exposure.
  struct Past {
    std::vector<physics::Stretch> stretches;
    int first_own;
  };

  /// The setting must be valid.
  explicit Sample(SampleSetting setting);
  Sample(const Sample&) = delete;
  Sample& operator=(const Sample&) = delete;

  [[nodiscard]] const SampleSetting& setting() const { return setting_; }
  [[nodiscard]] const physics::Solids& solids() const { return solids_; }
  [[nodiscard]] const physics::Profile& profile() const { return profile_; }
  [[nodiscard]] std::span<const Lit> poses() const { return poses_; }

  // These are means over the frame.
  [[nodiscard]] double lit_volume_um3() const { return lit_volume_um3_; }
  /// Of rays that go on along the beam. A crystal's scale includes this and the lit volume.
  [[nodiscard]] double transmission() const { return transmission_; }
  /// The volume and the transmission of the liquid.
  [[nodiscard]] std::array<double, 2> lit_drop() const;

  /// Where photons scatter from, along laboratory x, y and z. All is 0 without a footprint.
  struct Source {
    Vec3 middle_um{}, deviations_um{};
    double reach_um = 0;
  };
  [[nodiscard]] Source source() const;

  [[nodiscard]] Lit lit_at(double time) const;
  [[nodiscard]] physics::Cells cells_for(const Lit& lit, Demand demand) const;
  [[nodiscard]] Past past_of(int pose) const;
  /// The sweep up to `time`, under the fluences of `course`.
  [[nodiscard]] std::vector<physics::Stretch> stretches_until(double time,
                                                              const Course& course) const;
  /// The time of one of the course's steps.
  [[nodiscard]] double step() const;
  /// No point has had more by the end of the frame.
  [[nodiscard]] double dose_bound_MGy() const;

  /// It is the same for all frames of a sweep.
  [[nodiscard]] std::uint64_t sweep_digest() const;

private:
  [[nodiscard]] Lit survey(const SizedBody& body, const physics::Pose& pose) const;
  [[nodiscard]] physics::Stretch stretch(double from, double to, double fluence_per_um2) const;

  SampleSetting setting_;
  physics::Solids solids_;
  physics::Profile profile_;
  std::vector<Lit> poses_;
  double lit_volume_um3_ = 0, transmission_ = 1;
};

} // namespace exabragg
