// What the kernels read: plain records in device memory, which refer to each other by Slice.
// Throughout, k is 1/λ in 1/Å, and a deflection is d - i, the difference of a ray's direction and
// the beam's, so that the scattering vector is k times the deflection.
#pragma once

#include "simtbx/model/timing.hpp"
#include "simtbx/physics/amorphous.hpp"
#include "simtbx/physics/amplitudes.hpp"
#include "simtbx/physics/compton.hpp"
#include "simtbx/physics/halo.hpp"
#include "simtbx/physics/line_rule.hpp"
#include "simtbx/physics/ray.hpp"
#include "simtbx/physics/spot.hpp"
#include "simtbx/scene/specimen.hpp"

namespace exabragg::scene {

using Vec3f = Vector<float>;
using Mat3f = Matrix<float>;

/// The default mode drops Gaussian terms below 2⁻²⁴, or 6e-8, of their peak.
inline constexpr float gauss_cutoff = 24;
/// No term above that cutoff lies this far from its reflection, in ρ.
inline constexpr float gauss_reach = 2.292F;
static_assert(gauss_reach * gauss_reach * physics::gauss_halvings > 1.002 * gauss_cutoff);
/// The most channels in a Band: what a worker can stage at once.
inline constexpr int band_channels = 128;

struct PanelFrame {
  Vec3 origin_mm, fast_step_mm, slow_step_mm, normal;
  double pixel_area_mm2;
  Vec3 to_fast, to_slow; ///< An offset in the panel's plane times these is in pixels.
};

/// A source that has a weight.
struct Channel {
  double k;
  double weight; ///< A shot's weights sum to 1.
  int source;    ///< Its place in the Beam.
  int table;     ///< Of amplitudes, where there are several.
};

/// The range of k over which a channel of the continuous method is uniform. A line has low == high.
struct ChannelEdges {
  double low, high;
};

/// The channels that travel in one direction, by rising k.
struct Pencil {
  Vec3 direction, electric;
  Slice channels;
  /// If not 0, its spectrum is this multiple of the one for which the background is tabulated.
  double table_share;
  /// Its spectrum for Compton scattering, which is too smooth to tell near channels apart.
  Slice joined_channels{};
  physics::UnpolarizedCompton unpolarized{}; ///< For each of the shot's molecules.
};

/// A short run of one pencil's channels.
struct Band {
  int pencil;
  Slice channels;
  float k_low, k_high;
  /// Equal steps from k_low to k_high. Scene::channels_below has one entry more than there are
  /// bins.
  Slice bins;
  float bins_per_k;
  /// For the continuous method: the most k between neighbouring channels, and within one.
  float pitch = 0, widest = 0;
  /// Where the channels are evenly spaced: the k between them, and its inverse. Otherwise 0.
  float spacing = 0;
  double per_spacing = 0;

  [[nodiscard]] EXABRAGG_INLINE int bin(float k) const {
    const float place = physics::greater((k - k_low) * bins_per_k, 0.0F);
    return static_cast<int>(physics::lesser(place, static_cast<float>(bins.count - 1)));
  }
};

/// Bands that are alike enough in k and direction to be culled together.
struct Bundle {
  Slice bands;
  float k_low, k_high;
  Vec3f direction;
  float divergence; ///< The greatest distance of a band's direction from `direction`.
};

/// Orientations (scan step and domain) that are alike enough to be culled together.
struct Cluster {
  Slice orientations;
  Mat3f centre, deviation; ///< Each element of each orientation is within centre ± deviation.
};

/// A block of orientations in float32, stored by element so that lanes read theirs together.
struct CoarseOrientations {
  static constexpr int count = 64; ///< The most lanes that a worker has.
  std::array<std::array<float, count>, 9> elements;

  EXABRAGG_INLINE Mat3f operator[](int i) const {
    const auto row = [&](int first) {
      return Vec3f{elements[first][i], elements[first + 1][i], elements[first + 2][i]};
    };
    return {row(0), row(3), row(6)};
  }
  void set(int i, const Mat3f& orientation) {
    for (int element = 0; element < 9; ++element) {
      elements[element][i] = orientation[element / 3][element % 3];
    }
  }
};

/// The region round a reflection outside which its terms are 0.
struct Support {
  Vec3f half_width; ///< In Miller indices.
  float radius;     ///< In 1/Å.
};

/// The distributions that blur the spots of one lattice of the continuous method. Vectors are in
/// the frame of the unrotated cell.
struct Blur {
  /// A mosaic is a mixture of normal ones, each with its own multiple of the spread.
  struct Part {
    double spread, weight;
  };
  static constexpr int most_parts = 16;

  Mat3 domain;    ///< Its rows are independent offsets from a reflection, one deviation long.
  Mat3 mosaic;    ///< Its rows are independent rotation vectors, likewise.
  Vec3 source_mm; ///< The deviations of where photons scatter, in the laboratory frame.
  /// These factors round the rows to a coarse ladder of lengths. How a spot is divided depends on
  /// the rounded rows alone, so that an image changes smoothly between the ladder's rungs.
  Vec3 domain_rounding;
  double mosaic_rounding;
  double volume; ///< The integral of (L/N)² over reciprocal space.
  /// No deviation is greater than these, in any direction.
  float widest_domain, widest_mosaic, widest_source_mm;
  int specimen = -1;     ///< Only a crystal that has a size, and is in the beam, has one.
  float sample_reach_mm; ///< None of its lit points is further from the origin.
  int rotations; ///< Each step of the scan has so many of the lattice's orientations, in turn.
  int part_count;
  std::array<Part, most_parts> parts;
};

struct Lattice {
  Shape shape;
  int blur = -1;        ///< Only a lattice of the continuous method has one.
  Mat3 metric;          ///< ρ = |metric δ|
  Mat3 reciprocal_cell; ///< The columns a*, b*, c*, unrotated.
  double b_factor_A2;
  double spot_factor; ///< Scale times N², over the number of orientations.
  double halo_factor; ///< Likewise for halos; 0 without them.
  physics::Stencil stencil;
  Slice halo_operators;
  Slice orientations, clusters;

  Support spots, halos;
  Mat3f coarse_reciprocal_cell, coarse_metric;
  Vec3f edges_A;    ///< No orientation's rows are longer.
  float distortion; ///< Relative error in |q|, from rounding and from inexact mosaic rotations.

  [[nodiscard]] EXABRAGG_INLINE bool continuous() const { return blur >= 0; }
  [[nodiscard]] EXABRAGG_INLINE double debye_waller(Miller index) const {
    return b_factor_A2 == 0
               ? 1
               : physics::debye_waller(b_factor_A2, reciprocal_cell * index.as<double>());
  }
};

struct Curve {
  Slice pieces;
  double share; ///< Of the shot's molecules.
};

struct FluorescenceLine {
  double electrons2; ///< For each of the shot's molecules.
  double layer_opacity, air_attenuation_per_mm;
};

/// The background of one spectrum, tabulated in equal steps of the deflection's length.
struct AngleTable {
  Slice steps; ///< None if there is no table.
  int pencil;
  bool for_all; ///< Whether every pencil has a share in it.
  double steps_per_unit;
};

struct alignas(8) AngleStep {
  float value; ///< Negative where a straight line is not good enough.
  float rise;
};

/// What the continuous method integrates over, apart from the lattices and the spectrum.
struct Continuum {
  Vec3 axis;
  double step;                    ///< Each orientation is the middle of a turn of so many radians.
  double first_angle, stride;     ///< They give the middle of each step, with its sign.
  std::array<Vec3, 2> divergence; ///< Independent offsets of the beam's direction.
  float widest_divergence;
  double thickness_mm, attenuation_per_mm; ///< Both are 0 without a sensor.
};

/// What integrated spots meet as they pass, in a frame of a scan.
struct Timing {
  bool flickers;
  DeadTime dead;
  Flicker flicker;
};

/// One shot.
struct Exposure {
  Slice pencils, bundles, lattices, curves;
  double photons_per_electron2; ///< r_e² Φ
  double kahn_factor;
  double q_max; ///< 1/d_min, or infinity.
  double molecules;
  Slice compton_curves, lines;
  double compton_slope;
  AngleTable table;

  int oversample, layers;
  double layer_mm, layer_opacity; ///< Both 0 without a sensor.
  double lift_mm;                 ///< A layer is sampled so far in front of its middle.
  double air_attenuation_per_mm;
  Vec3 shift_mm;
  physics::Shadow shadow;
  Continuum continuum;
  Timing timing;

  [[nodiscard]] EXABRAGG_INLINE int samples() const { return oversample * oversample * layers; }
};

/// Each list that changes by shot, in the container `List`.
template <template <class> class List> struct ShotLists {
  List<Exposure> exposures;
  List<std::int64_t> numbers; ///< These key the shots' noise.
  List<Channel> channels;
  List<physics::Complex<double>> dispersion; ///< [channel, group]
  List<Pencil> pencils;
  List<Band> bands;
  List<std::uint8_t> channels_below; ///< For each bin, the band's channels in earlier bins.
  List<Bundle> bundles;
  List<Lattice> lattices;
  List<Mat3> orientations;         ///< The rows a', b', c'.
  List<CoarseOrientations> coarse; ///< The same, for culling.
  List<Cluster> clusters;
  List<physics::HaloOperator> halo_operators;
  List<Curve> curves;
  List<physics::CurvePiece> pieces;
  List<Channel> joined_channels;
  List<FluorescenceLine> lines;
  List<double> image_scales; ///< [shot, background image]
  List<ChannelEdges> edges;  ///< There is one for each channel, up to the last continuous shot's.
  List<Blur> blurs;
  List<physics::LineNode> line_nodes; ///< From physics::line_nodes(), where they are needed.
  List<Specimen> specimens;
  List<LitPose> lit_poses;
  List<physics::Stretch> stretches;
  List<physics::InEach> attenuations;
  List<double> profile_sums;

  /// Calls visit(list, other.list...) for each list.
  template <class Visit, class... Others> void for_each(Visit visit, Others&... others) {
    visit(exposures, others.exposures...);
    visit(numbers, others.numbers...);
    visit(channels, others.channels...);
    visit(dispersion, others.dispersion...);
    visit(pencils, others.pencils...);
    visit(bands, others.bands...);
    visit(channels_below, others.channels_below...);
    visit(bundles, others.bundles...);
    visit(lattices, others.lattices...);
    visit(orientations, others.orientations...);
    visit(coarse, others.coarse...);
    visit(clusters, others.clusters...);
    visit(halo_operators, others.halo_operators...);
    visit(curves, others.curves...);
    visit(pieces, others.pieces...);
    visit(joined_channels, others.joined_channels...);
    visit(lines, others.lines...);
    visit(image_scales, others.image_scales...);
    visit(edges, others.edges...);
    visit(blurs, others.blurs...);
    visit(line_nodes, others.line_nodes...);
    visit(specimens, others.specimens...);
    visit(lit_poses, others.lit_poses...);
    visit(stretches, others.stretches...);
    visit(attenuations, others.attenuations...);
    visit(profile_sums, others.profile_sums...);
  }
};

template <class T> using ConstSpan = std::span<const T>;

struct Scene : ShotLists<ConstSpan> {
  std::span<const PanelFrame> panels;
  physics::Amplitudes amplitudes;
  std::span<AngleStep> angle_steps;
  /// The host sets this flag to call the rendering off. Its values then no longer matter.
  std::int64_t* stopped;

  [[nodiscard]] EXABRAGG_INLINE bool is_stopped() const {
    return *static_cast<const volatile std::int64_t*>(stopped) != 0;
  }
  /// A CPU can afford to ask this in loops where a GPU cannot.
  [[nodiscard]] EXABRAGG_INLINE bool stopped_on_cpu() const {
#ifdef EXABRAGG_GPU_CODE
    return false;
#else
    return is_stopped();
#endif
  }

  /// A source's weight times |F|².
  [[nodiscard]] EXABRAGG_INLINE double weighted_intensity(int row, int channel) const {
    const Channel& source = channels[channel];
    return source.weight *
           amplitudes.intensity(row, source.table,
                                dispersion.data() + std::int64_t{channel} * amplitudes.group_count);
  }

  /// The same with the lattice's B factor, for a reflection that may not be listed.
  [[nodiscard]] EXABRAGG_INLINE double weighted_intensity(const Lattice& lattice, Miller index,
                                                          int channel) const {
    const int row = amplitudes.row(index);
    return row < 0 ? 0 : weighted_intensity(row, channel) * lattice.debye_waller(index);
  }

  /// The band's channels, counted from its first, in the bins from `low` to `high`.
  [[nodiscard]] EXABRAGG_INLINE Slice channels_in(const Band& band, int low, int high) const {
    const int first = channels_below[band.bins.first + low];
    return {first, channels_below[band.bins.first + high + 1] - first};
  }
};

} // namespace exabragg::scene
