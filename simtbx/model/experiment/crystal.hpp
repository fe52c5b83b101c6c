// A crystal by its cell, orientation, volume and mosaic. Vectors are in the laboratory frame at
// scan angle 0.
#pragma once

#include "simtbx/model/experiment/cell.hpp"
#include "simtbx/model/experiment/contents.hpp"
#include "simtbx/model/experiment/lit_volume.hpp"
#include "simtbx/model/experiment/mosaic.hpp"
#include "simtbx/physics/solid.hpp"

namespace exabragg::experiment {

template <>
inline constexpr auto names_of<Shape> =
    std::to_array<std::string_view>({"square", "round", "gauss", "tophat"});

template <>
inline constexpr auto names_of<BodyShape> =
    std::to_array<std::string_view>({"box", "ellipsoid", "cylinder"});

inline constexpr double usual_fading_A2_per_MGy = 1;
inline constexpr limits::Range sample_size_um{1e-3, 1e5};

/// Give `unit_cell` or the three vectors, and `cells` or `domain_size_A`. `orientation` and then
/// `rotation_deg` turn all that is given: the cell, the axes, the listed rotations and the halos.
/// The offset alone stays as it is.
struct CrystalParameters {
  std::optional<UnitCell> unit_cell{}; ///< a lies along x, and b in the xy plane.
  std::optional<Vec3> a_A{}, b_A{}, c_A{};
  /// With `at_random`, each still of a series has its own.
  std::optional<Or<Mat3, AtRandom>> orientation{};
  std::optional<Vec3> rotation_deg{};    ///< About x, then y, then z.
  std::optional<Vec3> cells{};           ///< In a domain, along a, b and c.
  std::optional<Triple> domain_size_A{}; ///< Along `domain_axes`.
  std::optional<Mat3> domain_axes{};     ///< Three perpendicular rows; x, y, z by default.
  Shape shape = Shape::gauss;
  /// The volume of crystal in the beam. Without it, one domain is lit.
  std::optional<double> illuminated_volume_um3{};
  /// Of the Gaussian from which photons scatter, along x, y and z. By default it follows from the
  /// volume and the beam's size. With 0 or none, they scatter from a point.
  std::optional<Or<Triple, Automatic>> illuminated_fwhm_um = automatic;
  double scale = 1;
  double b_factor_A2 = 0;
  std::optional<Triple> mosaic_spread_deg{};           ///< Along `domain_axes`.
  std::optional<Count> mosaic_domains{};               ///< A number chooses the discrete method.
  std::optional<MosaicMethod> mosaic_method{};         ///< `normal` by default.
  std::optional<std::vector<Mat3>> mosaic_rotations{}; ///< In place of a spread.
  std::int64_t seed = 0;                               ///< For the orientation and the mosaic.
  std::optional<Diffuse> diffuse{};

  /// In place of `illuminated_volume_um3`: the crystal's whole lengths along `body_axes`. It then
  /// absorbs, takes a dose and fades. The keys below need it.
  std::optional<Triple> size_um{};
  std::optional<BodyShape> body{}; ///< A box by default.
  std::optional<Mat3> body_axes{}; ///< Three perpendicular rows; x, y, z by default.
  std::optional<Vec3> offset_um{}; ///< Of its centre, from where the beam meets the scan's axis.
  std::optional<Triple> drop_um{}; ///< The diameters of an ellipsoid of liquid round it.
  std::optional<double> film_um{}; ///< In place of a drop: the thickness of a coat.
  std::optional<std::string> drop_material{}; ///< Of either; water by default.
  std::optional<double> drop_density_g_per_cm3{};
  // These three take the place of what follows from its contents.
  std::optional<double> attenuation_per_mm{};
  std::optional<double> absorption_per_mm{}; ///< The part of it that gives a dose.
  std::optional<double> density_g_per_cm3{};
  std::optional<double> fading_A2_per_MGy{}; ///< The B factor that a dose adds.
  /// Whether its own smooth scattering is rendered. By default it is, if it has a drop or a film.
  std::optional<bool> gives_background{};
};

template <> struct Declaration<CrystalParameters> {
  static constexpr std::string_view table = "crystal";
  static void each(auto& p, const auto& key) {
    using enum Varies;
    key("unit_cell", p.unit_cell, Rule{limits::cell_edge_A, tied});
    key("a_A", p.a_A);
    key("b_A", p.b_A);
    key("c_A", p.c_A);
    key("orientation", p.orientation);
    key("rotation_deg", p.rotation_deg, Rule{{{-1e7, 1e7}}, freely});
    key("cells", p.cells, Rule{limits::cells, tied, {"domain_size_A"}});
    key("domain_size_A", p.domain_size_A, Rule{limits::domain_size_A, freely, {"cells"}});
    key("domain_axes", p.domain_axes);
    key("shape", p.shape);
    key("illuminated_volume_um3", p.illuminated_volume_um3,
        Rule{{{0, 1e15}}, freely, {"size_um", "body", "body_axes"}});
    key("illuminated_fwhm_um", p.illuminated_fwhm_um, Rule{limits::illuminated_fwhm_um, freely});
    key("scale", p.scale, Rule{limits::scale, freely});
    key("b_factor_A2", p.b_factor_A2, Rule{limits::b_factor_A2, freely});
    key("mosaic_spread_deg", p.mosaic_spread_deg, Rule{{{0, 180}}, freely, {"mosaic_rotations"}});
    key("mosaic_domains", p.mosaic_domains, Rule{{{1, limits::orientations}}});
    key("mosaic_method", p.mosaic_method);
    key("mosaic_rotations", p.mosaic_rotations,
        Rule{.displaces = {"mosaic_spread_deg", "mosaic_domains", "mosaic_method"}});
    key("seed", p.seed, Rule{seeds});
    key("diffuse", p.diffuse);
    key("size_um", p.size_um, Rule{sample_size_um, freely, {"illuminated_volume_um3"}});
    key("body", p.body);
    key("body_axes", p.body_axes);
    key("offset_um", p.offset_um, Rule{{{-1e5, 1e5}}, freely});
    key("drop_um", p.drop_um, Rule{sample_size_um, freely, {"film_um"}});
    key("film_um", p.film_um, Rule{{{0, sample_size_um.high}}, freely, {"drop_um"}});
    key("drop_material", p.drop_material);
    key("drop_density_g_per_cm3", p.drop_density_g_per_cm3);
    key("attenuation_per_mm", p.attenuation_per_mm, Rule{{{0, 1e5}}});
    key("absorption_per_mm", p.absorption_per_mm, Rule{{{0, 1e5}}});
    key("density_g_per_cm3", p.density_g_per_cm3, Rule{{{0.01, 30}}});
    key("fading_A2_per_MGy", p.fading_A2_per_MGy, Rule{{{0, 1e6}}});
    key("gives_background", p.gives_background);
  }
};

template <> struct Declaration<Diffuse> {
  static constexpr std::string_view table = "diffuse";
  static void each(auto& p, const auto& key) {
    key("gamma_A", p.gamma_A);
    key("sigma_A", p.sigma_A);
    key("stencil", p.stencil);
    key("scale", p.scale);
    key("operators", p.operators);
    key("axes", p.axes);
  }
};

class Crystal {
public:
  /// Throws InputError.
  explicit Crystal(CrystalParameters parameters);

  /// They make the same crystal again. It keeps the turned vectors, and no orientation.
  [[nodiscard]] const CrystalParameters& parameters() const { return parameters_; }
  /// The crystal of a changed copy of parameters(). A `unit_cell` lies as this one's does, and an
  /// orientation turns it from there. It keeps the history, gives no warning again, and is not
  /// `is_random`.
  [[nodiscard]] Crystal with(CrystalParameters changed) const;

  /// The lattice without its mosaic spread, and without a lit volume that depends on the beam.
  [[nodiscard]] const exabragg::Crystal& bare() const { return bare_; }
  /// With its spread: as a distribution, or as drawn domains.
  [[nodiscard]] exabragg::Crystal resolved(Method method) const;
  /// With the volume that this beam lights, too.
  [[nodiscard]] exabragg::Crystal resolved(Method method, const Beam& beam) const;

  /// Whether the continuous method takes its spots and its mosaic.
  [[nodiscard]] bool is_integrable() const;
  [[nodiscard]] std::optional<MosaicSpread> spread() const;
  [[nodiscard]] std::optional<std::int64_t> given_domains() const;
  /// How many rotations the discrete method has.
  [[nodiscard]] std::int64_t domain_count() const;
  /// The r.m.s. angle in radians of the domains about their mean, or that asked for.
  [[nodiscard]] double mosaic_rms() const;
  [[nodiscard]] double domain_volume_A3() const;
  /// The domains in the beam, by which its scale is multiplied.
  [[nodiscard]] double illuminated_domains() const;
  /// The shape that an automatic `illuminated_fwhm_um` stands for, if there is a volume.
  [[nodiscard]] std::optional<LitVolume> lit_volume(const Beam& beam) const;
  /// The widths that the method scatters from, or none for a point.
  [[nodiscard]] std::optional<Vec3> fwhm_um(const Beam& beam, Method method) const;

  [[nodiscard]] bool has_size() const { return parameters_.size_um.has_value(); }
  [[nodiscard]] bool gives_background() const;
  [[nodiscard]] const Contents& contents() const;

  /// What a series and a Resolver know of a crystal that has a size.
  struct History {
    std::int64_t frames_before = 0;                               ///< In which it was exposed.
    std::shared_ptr<const std::vector<double>> fluences_so_far{}; ///< As a Course has them.
    bool may_miss = false; ///< Whether a frame in which the beam misses it is just dark.
    std::shared_ptr<const Contents> contents{}; ///< An average protein's by default.
    std::shared_ptr<const Sample> sample{};     ///< In the shot that was last settled with it.
  } history;
  bool is_random = false; ///< Whether its orientation was drawn, so that a series draws others.

private:
  struct Quietly {};
  Crystal(CrystalParameters parameters, Quietly /*tag*/);

  CrystalParameters parameters_;
  exabragg::Crystal bare_;
};

/// The places of the random lattices that turn together, as twins must: those of one seed, unless
/// they lie on top of each other.
struct Body {
  std::vector<std::size_t> places;
  std::int64_t seed;
  std::int64_t copy; ///< How many earlier lattices lie as these do.
};

std::vector<Body> random_bodies(std::span<const Crystal> lattices);
/// Gives a new orientation to each random lattice that would lie on top of an earlier one.
void separate(std::span<Crystal> lattices);

} // namespace exabragg::experiment
