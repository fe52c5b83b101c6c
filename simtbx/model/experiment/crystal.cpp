#include "simtbx/model/experiment/crystal.hpp"

#include "simtbx/model/experiment/forms.hpp"
#include "simtbx/model/experiment/random.hpp"
#include "simtbx/model/experiment/sample.hpp"
#include "simtbx/model/experiment/warnings.hpp"

#include <map>

namespace exabragg::experiment {

using namespace detail;

namespace {

constexpr std::int64_t domains_until_rendered = 100;

std::optional<Mat3> turn_of(const CrystalParameters& p) {
  std::optional<Mat3> turn;
  if (p.orientation) {
    const std::optional<Mat3>& given = p.orientation->given;
    turn = given ? nearest_rotation("crystal.orientation", *given)
                 : Random(p.seed, "crystal").rotation();
  }
  if (p.rotation_deg) {
    turn = turn ? about_xyz(*p.rotation_deg) * *turn : about_xyz(*p.rotation_deg);
  }
  return turn;
}

Mat3 vectors_of(const CrystalParameters& p) {
  for (const Given& edge : {Given{"a_A", p.a_A}, Given{"b_A", p.b_A}, Given{"c_A", p.c_A}}) {
    the_one_given("crystal", {edge, {"unit_cell", p.unit_cell}});
  }
  return p.unit_cell ? standard_vectors("crystal.unit_cell", *p.unit_cell)
                     : Mat3{p.a_A.value_or(Vec3{}), p.b_A.value_or(Vec3{}), p.c_A.value_or(Vec3{})};
}

void keep_vectors(CrystalParameters& p, const Mat3& vectors) {
  p.unit_cell.reset();
  p.a_A = vectors.x;
  p.b_A = vectors.y;
  p.c_A = vectors.z;
}

void require_perpendicular(std::string_view key, const Mat3& axes) {
  const auto [x, y, z] = unit_rows(axes);
  const auto is_square = [](double cosine) { return std::abs(cosine) < 0.01; };
  if (!std::ranges::all_of(std::array{dot(x, y), dot(x, z), dot(y, z)}, is_square)) {
    refuse(key, " = ", shown(axes), ": give three axes that are perpendicular, to within 0.01");
  }
}

void check_axes(const CrystalParameters& p) {
  if (!p.domain_size_A && !p.mosaic_spread_deg) {
    refuse_unused("crystal", "without domain_size_A or mosaic_spread_deg",
                  {{"domain_axes", p.domain_axes}});
  }
  require_perpendicular("crystal.domain_axes", p.domain_axes.value_or(identity));
  require_perpendicular("crystal.body_axes", p.body_axes.value_or(identity));
}

void complete_mosaic(CrystalParameters& p) {
  if (p.mosaic_spread_deg) {
    the_one_given("crystal", {{"mosaic_spread_deg", p.mosaic_spread_deg},
                              {"mosaic_rotations", p.mosaic_rotations}});
    p.mosaic_domains = p.mosaic_domains.value_or(automatic);
    p.mosaic_method = p.mosaic_method.value_or(MosaicMethod::normal);
    return;
  }
  refuse_unused("crystal", "without crystal.mosaic_spread_deg",
                {{"mosaic_domains", p.mosaic_domains}, {"mosaic_method", p.mosaic_method}});
  if (!p.mosaic_rotations) {
    p.mosaic_rotations = std::vector{identity};
  }
}

/// What is the same from every side is left as it is.
void turn_parts(CrystalParameters& p, const Mat3& turn) {
  if (p.domain_axes || !p.domain_size_A.value_or(0).is_even() ||
      !p.mosaic_spread_deg.value_or(0).is_even()) {
    p.domain_axes = turned_rows(p.domain_axes.value_or(identity), turn);
  }
  if (p.body_axes) {
    p.body_axes = turned_rows(*p.body_axes, turn);
  }
  if (p.mosaic_rotations) {
    for (Mat3& each : *p.mosaic_rotations) {
      if (!std::ranges::equal(numbers_of(each), numbers_of(identity))) {
        each = turned_rows(turn * each, turn);
      }
    }
  }
  if (p.diffuse &&
      !(Triple(p.diffuse->gamma_A).is_even() && Triple(p.diffuse->sigma_A).is_even())) {
    p.diffuse->axes = turned_rows(p.diffuse->axes, turn);
  }
}

} // namespace

Crystal::Crystal(CrystalParameters parameters, Quietly /*tag*/)
    : is_random(parameters.orientation && !parameters.orientation->given),
      parameters_(std::move(parameters)) {
  CrystalParameters& p = parameters_;
  keep_vectors(p, vectors_of(p));
  require_ranges(p);
  the_one_given("crystal", {{"cells", p.cells}, {"domain_size_A", p.domain_size_A}});
  check_axes(p);
  complete_mosaic(p);
  check_sample(p);
  if (p.size_um) {
    p.body = p.body.value_or(BodyShape::box);
    p.body_axes = p.body_axes.value_or(identity);
  }
  if (const std::optional<Mat3> turn = turn_of(p)) {
    keep_vectors(p, turned_rows(vectors_of(p), *turn));
    turn_parts(p, *turn);
  }
  p.orientation.reset();
  p.rotation_deg.reset();
  if (const auto mosaic = spread()) {
    mosaic->require_drawable();
  }
  const Mat3 cell = vectors_of(p);
  bare_ = {.a_A = cell.x,
           .b_A = cell.y,
           .c_A = cell.z,
           .cells = p.cells,
           .shape = p.shape,
           .b_factor_A2 = p.b_factor_A2,
           .mosaic_rotations = p.mosaic_rotations.value_or(std::vector{identity}),
           .diffuse = p.diffuse,
           .illuminated_fwhm_um = p.illuminated_fwhm_um.value_or(automatic).given.value_or(0)};
  if (p.domain_size_A) {
    bare_.domain_size = {*p.domain_size_A, p.domain_axes.value_or(identity)};
  }
  validate(bare_);
  bare_.scale = p.scale * illuminated_domains();
  require_within("crystal.scale", bare_.scale, limits::scale);
}

Crystal::Crystal(CrystalParameters parameters) : Crystal(std::move(parameters), Quietly{}) {
  if (determinant(bare_.cell()) < 0) {
    warn("crystal.a_A, b_A and c_A are left-handed; the cell is used as given");
  }
}

Crystal Crystal::with(CrystalParameters changed) const {
  if (changed.unit_cell) {
    keep_vectors(changed, turned_rows(standard_vectors("crystal.unit_cell", *changed.unit_cell),
                                      orientation_of(bare_.cell())));
  }
  Crystal crystal(std::move(changed), Quietly{});
  crystal.history = history;
  return crystal;
}

exabragg::Crystal Crystal::resolved(Method method) const {
  exabragg::Crystal crystal = bare_;
  if (const auto mosaic = spread(); mosaic && method == Method::discrete) {
    crystal.mosaic_rotations = mosaic->draw(domain_count(), parameters_.seed);
  } else if (mosaic) {
    refuse_count("crystal.mosaic_domains", given_domains());
    crystal.mosaic = mosaic->distribution();
    validate(crystal);
  }
  return crystal;
}

exabragg::Crystal Crystal::resolved(Method method, const Beam& beam) const {
  exabragg::Crystal crystal = resolved(method);
  crystal.illuminated_fwhm_um = fwhm_um(beam, method).value_or(Vec3{});
  return crystal;
}

bool Crystal::is_integrable() const {
  const auto mosaic = spread();
  return bare_.shape == Shape::gauss && (!mosaic || mosaic->is_integrable());
}

std::optional<MosaicSpread> Crystal::spread() const {
  const CrystalParameters& p = parameters_;
  if (!p.mosaic_spread_deg) {
    return std::nullopt;
  }
  return MosaicSpread{*p.mosaic_spread_deg, p.domain_axes.value_or(identity),
                      p.mosaic_method.value_or(MosaicMethod::normal)};
}

std::optional<std::int64_t> Crystal::given_domains() const {
  return parameters_.mosaic_domains.value_or(automatic).given;
}

std::int64_t Crystal::domain_count() const {
  return parameters_.mosaic_spread_deg.value_or(0).greatest() > 0
             ? given_domains().value_or(domains_until_rendered)
             : std::ssize(bare_.mosaic_rotations);
}

double Crystal::mosaic_rms() const {
  if (const auto mosaic = spread()) {
    return mosaic->spread_deg.greatest() * degree *
           std::sqrt(mosaic->method == MosaicMethod::normal ? 3 : 1);
  }
  const std::span<const double> elements = numbers_of(bare_.mosaic_rotations);
  const auto count = static_cast<double>(bare_.mosaic_rotations.size());
  std::array<double, 9> means{};
  for (std::size_t i = 0; i < elements.size(); ++i) {
    means[i % 9] += elements[i] / count;
  }
  double variance = 0;
  for (std::size_t i = 0; i < elements.size(); ++i) {
    variance += std::pow(elements[i] - means[i % 9], 2) / count;
  }
  return std::sqrt(variance / 2);
}

double Crystal::domain_volume_A3() const { return bare_.cell_count() * bare_.cell_volume_A3(); }

double Crystal::illuminated_domains() const {
  const std::optional<double> volume_um3 =
      has_size() ? body_of(parameters_).volume_um3() : parameters_.illuminated_volume_um3;
  return volume_um3 ? *volume_um3 * 1e12 / domain_volume_A3() : 1;
}

bool Crystal::gives_background() const {
  const CrystalParameters& p = parameters_;
  return p.gives_background.value_or(p.drop_um || p.film_um);
}

const Contents& Crystal::contents() const {
  static const auto* const average = new Contents(); // Never destroyed: threads may outlive exit.
  return history.contents ? *history.contents : *average;
}

std::optional<LitVolume> Crystal::lit_volume(const Beam& beam) const {
  const CrystalParameters& p = parameters_;
  const double volume_um3 = p.illuminated_volume_um3.value_or(0);
  if ((volume_um3 == 0 && !p.size_um) || !p.illuminated_fwhm_um || p.illuminated_fwhm_um->given) {
    return std::nullopt;
  }
  return p.size_um ? lit_volume_of(p.size_um->greatest(), p.offset_um.value_or(Vec3{}), beam)
                   : lit_volume_of(volume_um3, beam);
}

std::optional<Vec3> Crystal::fwhm_um(const Beam& beam, Method method) const {
  if (const auto lit =
          method == Method::continuous && !has_size() ? lit_volume(beam) : std::nullopt) {
    return lit->fwhm_um;
  }
  return parameters_.illuminated_fwhm_um.value_or(automatic).given;
}

std::vector<Body> random_bodies(std::span<const Crystal> lattices) {
  std::vector<Body> bodies;
  std::map<std::vector<long long>, std::int64_t> copies; // By orientation, to six decimals.
  std::map<std::array<std::int64_t, 2>, std::size_t> known;
  for (std::size_t place = 0; place < lattices.size(); ++place) {
    if (const Crystal& crystal = lattices[place]; crystal.is_random) {
      const Mat3 orientation = orientation_of(crystal.bare().cell());
      std::vector<long long> rounded;
      for (const double element : numbers_of(orientation)) {
        rounded.push_back(std::llround(1e6 * element));
      }
      const std::array key{crystal.parameters().seed, copies[rounded]++};
      const auto [entry, is_new] = known.try_emplace(key, bodies.size());
      if (is_new) {
        bodies.push_back({{}, key[0], key[1]});
      }
      bodies[entry->second].places.push_back(place);
    }
  }
  return bodies;
}

void separate(std::span<Crystal> lattices) {
  if (lattices.size() < 2) {
    return;
  }
  for (const Body& body : random_bodies(lattices)) {
    if (body.copy == 0) {
      continue;
    }
    const Mat3 turn = Random(body.seed, "crystal", body.copy).rotation();
    for (const std::size_t place : body.places) {
      CrystalParameters turned = lattices[place].parameters();
      turned.orientation = turn;
      lattices[place] = lattices[place].with(std::move(turned));
      lattices[place].is_random = true;
    }
  }
}

} // namespace exabragg::experiment
