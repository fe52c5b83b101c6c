// Turns shots into the records of a Scene, on the host. What a plan holds depends on the shots, the
// detector and the amplitudes, but never on the memory policy.
#pragma once

#include "simtbx/model/shot.hpp"
#include "simtbx/scene/scene.hpp"

#include <vector>

namespace exabragg::scene {

template <class T> using HostList = std::vector<T>;

/// Its lists keep their capacity, so that a shot like the last allocates nothing.
struct Plan : ShotLists<HostList> {
  int angle_steps = 0;
  int lit_cells = 0;

  /// The pieces of the last shot's backgrounds, which most shots share.
  struct KnownCurve {
    Background background;
    std::vector<physics::CurvePiece> pieces;
  };
  std::vector<KnownCurve> known_curves;
  std::vector<std::shared_ptr<const BackgroundImage>> images;

  /// The shots must be valid, and have the same background images. `amplitudes` may be null.
  void assign(std::span<const Shot> shots, const Detector& detector,
              const StructureFactors* amplitudes);
};

/// The records that `append` adds to `list`.
template <class T, class Append> Slice appended(const std::vector<T>& list, const Append& append) {
  const auto first = static_cast<int>(list.size());
  append();
  return {first, static_cast<int>(list.size()) - first};
}

template <class T> std::span<T> part_of(std::vector<T>& list, Slice slice) {
  return std::span(list).subspan(slice.first, slice.count);
}

/// How far apart the members of a group may be in Miller indices. Wider groups have more
/// reflections to test, and narrower ones are more to test.
inline constexpr double band_length = 6;
inline constexpr double bundle_width = 2;
inline constexpr double cluster_width = 4;

/// Adds channels and pencils.
void plan_sources(Plan& plan, Exposure& exposure, const Beam& beam);
/// Adds bands and bundles. `longest_edge_A` is that of any of the shot's cells, and no ray is
/// deflected by much more than `deflection`.
void plan_bands(Plan& plan, Exposure& exposure, double longest_edge_A, double deflection,
                Method method);
/// Adds a lattice, with its orientations and clusters, for scattering vectors up to about `q_max`.
void plan_lattice(Plan& plan, const Crystal& crystal, const Scan& scan, Method method,
                  double q_max);
/// Adds what blurs the spots of a lattice of the continuous method.
void plan_blur(Plan& plan, const Crystal& crystal, double q_max);
/// Adds the sample of the last lattice, which is of the continuous method.
void plan_sample(Plan& plan, const Shot& shot, const Crystal& crystal, const Detector& detector,
                 double q_max);
/// Adds the rest of what the continuous method needs, once the shot has its bands.
void plan_continuum(Plan& plan, Exposure& exposure, const Shot& shot, const Detector& detector);
/// Adds the float32 copies of the orientations from `first` on.
void plan_coarse_orientations(Plan& plan, std::size_t first = 0);
/// Adds curves, and decides which pencils' background is tabulated, up to `deflection`.
void plan_background(Plan& plan, Exposure& exposure, const Shot& shot, const Detector& detector,
                     double deflection);

} // namespace exabragg::scene
