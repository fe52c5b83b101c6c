#include "simtbx/model/experiment/variation.hpp"

#include "simtbx/model/experiment/sample.hpp"
#include "simtbx/model/experiment/warnings.hpp"

#include <stdexcept>

namespace exabragg::experiment {

using namespace detail;

namespace {

constexpr double most_fading_A2 = 5000;
constexpr std::string_view beamstop_prefix = "beamstop_";

/// The parameters of a part that are declared to vary, under the names of a series' keys.
template <class Parameters> std::vector<Form> varying(std::string_view prefix = "") {
  std::vector<Form> forms = forms_of<Parameters>();
  std::erase_if(forms, [](const Form& form) { return form.rule.varies == Varies::never; });
  for (Form& form : forms) {
    form.name.insert(0, prefix);
  }
  return forms;
}

// Never destroyed: other threads may still draw while the process exits.
const std::vector<Form>& crystal_forms() {
  static const auto* const forms = new std::vector(varying<CrystalParameters>());
  return *forms;
}
const std::vector<Form>& beam_forms() {
  static const auto* const forms = new std::vector(varying<BeamParameters>());
  return *forms;
}
const std::vector<Form>& beamstop_forms() {
  static const auto* const forms = new std::vector(varying<BeamstopParameters>(beamstop_prefix));
  return *forms;
}

const std::vector<Form>& noise_forms() {
  static const auto* const forms = [] {
    auto* all = new std::vector(varying<NoiseParameters>());
    // Draws and labels are float64, which holds no longer seed whole.
    std::ranges::find(*all, "calibration_seed", &Form::name)->rule.range = {0, 0x1p53};
    return all;
  }();
  return *forms;
}

Form real(std::string name, limits::Range range, std::vector<int> shape = {}, bool one = false) {
  return {.name = std::move(name),
          .shape = std::move(shape),
          .rule = {.range = range, .one_for_all = one}};
}

Form whole(std::string name, double highest) {
  return {.name = std::move(name), .element = Form::Element::whole, .rule = {{{0, highest}}}};
}

/// All that has no use without a crystal.
std::vector<Form> lattice_forms(std::size_t structures) {
  std::vector<Form> forms = crystal_forms();
  forms.insert(forms.end(),
               {real("orientation", {-1.001, 1.001}, {3, 3}),
                real("cell_scale", {0.1, 10}, {3}, true), whole("lattices", limits::lattices),
                real("d_min_A", limits::d_min_A),
                whole("structure", static_cast<double>(std::max<std::size_t>(structures, 1) - 1))});
  return forms;
}

Form form_named(const std::string& name, const std::vector<Form>& forms) {
  std::string known;
  for (const Form& form : forms) {
    if (form.name == name) {
      return form;
    }
    known += (known.empty() ? "" : ", ") + form.name;
  }
  refuse("shots.", name, " is not a known key: the keys here are ", known);
}

void centre_on(BeamParameters& beam, double energy_eV) {
  if (beam.spectrum) {
    beam.spectrum = beam.spectrum->centred_on(energy_eV);
  } else if (beam.wavelengths_A) {
    std::vector<double>& lines = *beam.wavelengths_A;
    for (double& each : lines) {
      each = eV_times_A / each;
    }
    const double shift = energy_eV - mean_of(lines, beam.weights.value_or(std::vector<double>{}));
    for (double& each : lines) {
      each = eV_times_A / (each + shift);
    }
  }
}

void take_estimates(CrystalParameters& crystal, const Record& record) {
  if (record.domain_size_A) {
    crystal.domain_size_A = *record.domain_size_A;
    crystal.cells.reset();
  }
  if (record.mosaic_spread_deg) {
    crystal.mosaic_spread_deg = *record.mosaic_spread_deg;
    crystal.mosaic_rotations.reset();
  }
}

} // namespace

Spectra new_pulses(const SaseParameters& laser) {
  return [laser](Random random, std::int64_t /*number*/) {
    SaseParameters pulse = laser;
    pulse.seed = random.seed();
    return Spectrum::sase(pulse);
  };
}

Spectra in_turn(std::vector<Spectrum> spectra) {
  const auto differs = [&](const Spectrum& each) {
    return each.parameters().weights.size() != spectra[0].parameters().weights.size();
  };
  if (spectra.empty() || std::ranges::any_of(spectra, differs)) {
    refuse("shots.spectrum: give spectra that have one number of channels");
  }
  return [all = std::make_shared<const std::vector<Spectrum>>(std::move(spectra))](
             const Random& /*random*/, std::int64_t number) {
    return (*all)[static_cast<std::size_t>(number) % all->size()];
  };
}

std::vector<Form> variable_forms(std::size_t backgrounds, std::size_t structures) {
  std::vector<Form> forms = lattice_forms(structures);
  std::ranges::copy(beam_forms(), std::back_inserter(forms));
  std::ranges::copy(beamstop_forms(), std::back_inserter(forms));
  std::ranges::copy(noise_forms(), std::back_inserter(forms));
  forms.insert(forms.end(),
               {real("energy_eV", energies_eV), real("intensity", {0, 1e30}),
                real("distance_mm", {1e-3, 1e7}),
                real("beam_centre_shift_mm", limits::position_mm, {2}),
                real("background_scale", {0, 1e30}, {static_cast<int>(backgrounds)}, true)});
  return forms;
}

/// One shot's random numbers. Each name has its own stream, so adding a key changes no other.
class Variation::Draws {
public:
  Draws(const Variation& variation, std::int64_t shot) : number(shot), variation_(variation) {
    if (number < 0 || number >= variation.count_) {
      throw std::out_of_range(
          worded("there is no shot ", number, ": the series has 0 to ", variation.count_ - 1));
    }
    const std::vector<Record>& records = variation.shots_.records;
    record = records.empty() ? nullptr : &records[static_cast<std::size_t>(number)];
  }

  /// `name` must outlive this.
  Random& stream(std::string_view name) {
    return streams_.try_emplace(name, variation_.shots_.seed, name, number).first->second;
  }

  /// The next draw of a key, if the series has it.
  std::optional<Numbers> all(std::string_view name) {
    const Key* key = variation_.find(name);
    return key == nullptr ? std::nullopt : std::optional(key->draw(stream(name), number));
  }

  template <class T = double> std::optional<T> value(std::string_view name) {
    const std::optional<Numbers> numbers = all(name);
    return numbers ? std::optional(from_numbers<T>(*numbers)) : std::nullopt;
  }

  /// Draws those of a part's parameters that vary, and says whether there are any.
  template <class Parameters>
  bool vary(Parameters& parameters, const std::vector<Form>& forms, std::string_view prefix = "") {
    bool any = false;
    for (const Form& form : forms) {
      if (variation_.find(form.name) != nullptr) {
        make_way(parameters, form.rule);
        any = true;
      }
    }
    for (const Form& form : forms) {
      if (const std::optional<Numbers> numbers = all(form.name)) {
        set(parameters, std::string_view(form.name).substr(prefix.size()), *numbers);
      }
    }
    return any;
  }

  std::int64_t number;
  const Record* record;

private:
  const Variation& variation_;
  std::map<std::string_view, Random> streams_;
};

Variation::Variation(Shot typical, Shots shots, const Detector& detector, std::size_t structures)
    : typical_(std::move(typical)), shots_(std::move(shots)), structures_(structures) {
  refuse_unused_keys();
  require_ranges(shots_);
  const std::int64_t recorded = std::ssize(shots_.records);
  if (recorded == 0) {
    the_one_given("shots", {{"count", shots_.count}});
  }
  count_ = shots_.count.value_or(recorded);
  require_within("shots.count", static_cast<double>(count_), 1,
                 static_cast<double>(recorded > 0 ? recorded : most_shots));
  fading_A2_ =
      shots_.dose_MGy.value_or(0) * shots_.fading_A2_per_MGy.value_or(usual_fading_A2_per_MGy);
  if (const double last = fading_A2_ * static_cast<double>(count_); last > most_fading_A2) {
    refuse("shots.dose_MGy = ", shots_.dose_MGy.value_or(0), ": the last shot's B factor would be ",
           shown(last), " Å²; give the dose of one shot");
  }
  if (structures > 1) {
    shots_.variables.try_emplace("structure",
                                 Variable::uniform(0, static_cast<double>(structures - 1)));
  }
  const std::vector<Form> forms = variable_forms(typical_.backgrounds.size(), structures);
  for (auto& [name, variable] : shots_.variables) {
    keys_.emplace_back(form_named(name, forms), std::move(variable), count_);
  }
  shots_.variables.clear();
  const Key* lattices = find("lattices");
  most_lattices_ = lattices == nullptr ? typical_.lattices.size()
                                       : static_cast<std::size_t>(lattices->highest());
  check_combinations();

  const auto is_steady = [](const Key* turn) { return turn == nullptr || turn->is_fixed(); };
  const bool is_unturned = !shots_.orientation && recorded == 0 && is_steady(find("orientation")) &&
                           is_steady(find("rotation_deg"));
  if (is_unturned && !is_sweep()) {
    renewed_ = random_bodies(typical_.lattices);
  }
  separate(typical_.lattices);
  if (has_samples()) {
    prepare_samples(is_unturned && renewed_.empty());
  }
  if (typical_.noise) {
    typical_.noise = typical_.noise->in_series(shots_.seed);
  }
  // Where the typical shot does not need samples, each shot's own spots decide.
  if (method_of(typical_, detector) == Method::discrete) {
    typical_.sampling.method = Method::discrete;
  }
  const std::span<const Vec3> corners = detector.corners_mm();
  for (const Vec3 corner : corners) {
    detector_centre_mm_ = detector_centre_mm_ + corner;
  }
  detector_centre_mm_ = 1 / static_cast<double>(corners.size()) * detector_centre_mm_;
}

void Variation::refuse_unused_keys() {
  const auto refuse_any = [&](const std::vector<Form>& forms, std::string_view part) {
    for (const Form& form : forms) {
      if (shots_.variables.contains(form.name)) {
        refuse("shots.", form.name, " has no use without a ", part);
      }
    }
  };
  const Given fading{"fading_A2_per_MGy", shots_.fading_A2_per_MGy};
  if (typical_.lattices.empty()) {
    if (shots_.orientation) {
      warn("shots.orientation has no crystal to turn: every shot is background alone");
      shots_.orientation.reset();
    }
    refuse_any(lattice_forms(structures_), "crystal");
    refuse_unused(
        "shots", "without a crystal",
        {{"blank_fraction", shots_.blank_fraction}, {"dose_MGy", shots_.dose_MGy}, fading});
  }
  if (!typical_.beamstop) {
    refuse_any(beamstop_forms(), "beamstop");
  }
  if (!typical_.noise) {
    refuse_any(noise_forms(), "[noise] table, or Noise");
  }
  if (shots_.variables.contains("spot_size_um") && !typical_.beam.parameters().spot_size_um) {
    refuse("shots.spot_size_um needs the size for which the beam and the backgrounds are given: ",
           "add beam.spot_size_um");
  }
  if (typical_.backgrounds.empty()) {
    refuse_any({{.name = "background_scale"}}, "background");
  }
  if (std::ranges::any_of(typical_.lattices, &Crystal::has_size) ||
      shots_.variables.contains("size_um")) {
    refuse_unused("shots", "for a crystal with a size_um, whose dose follows from the photons",
                  {{"dose_MGy", shots_.dose_MGy}});
  } else if (!shots_.dose_MGy) {
    refuse_unused("shots", "without shots.dose_MGy or crystal.size_um", {fading});
  }
  if (shots_.orientation && shots_.variables.contains("orientation")) {
    refuse("shots.orientation is both random and a variable: give one of the two");
  }
}

void Variation::check_combinations() const {
  const auto is_drawn = [](const Key* turn) { return turn != nullptr && turn->is_random(); };
  if (most_lattices_ > typical_.lattices.size() && !shots_.orientation &&
      !is_drawn(find("orientation")) && !is_drawn(find("rotation_deg"))) {
    refuse("shots.lattices: up to ", most_lattices_, " would lie on top of each other; add ",
           R"(shots.orientation = "random", or draw shots.rotation_deg)");
  }
  if (!shots_.records.empty() &&
      (typical_.lattices.size() != 1 || typical_.beam.parameters().directions)) {
    refuse("shots.file gives each shot one crystal and one beam direction: give one [crystal], ",
           "and beam.divergence_mrad in place of beam.directions");
  }
}

void Variation::prepare_samples(bool keeps_orientation) {
  constexpr std::int64_t most_uneven_frames = 10'000'000;
  exposes_again_ = is_sweep() || (typical_.scan && keeps_orientation);
  if (typical_.scan && !exposes_again_) {
    refuse_unused("scan", "where each shot has a crystal in a new orientation",
                  {{"travel_um", typical_.scan->parameters().travel_um}});
  }
  if (exposes_again_ && find("spot_size_um") != nullptr) {
    refuse(
        "shots.spot_size_um: the dose of a crystal that is exposed again can be followed in one ",
        "beam only; give the size as beam.spot_size_um");
  }
  if (exposes_again_ && find("intensity") != nullptr) {
    if (count_ > most_uneven_frames) {
      refuse("shots.count = ", count_,
             ": the dose of frames that differ in shots.intensity can be ", "followed for up to ",
             most_uneven_frames);
    }
    std::vector<double> sums{0};
    const double typical_per_um2 = 1e-12 * typical_.beam.lines().fluence_per_m2;
    for (std::int64_t number = 0; number < count_; ++number) {
      sums.push_back(sums.back() +
                     typical_per_um2 * Draws(*this, number).value("intensity").value_or(1));
    }
    fluences_so_far_ = std::make_shared<const std::vector<double>>(std::move(sums));
  }
  for (Crystal& crystal : typical_.lattices) {
    crystal.history.may_miss = true;
    if (crystal.parameters().fading_A2_per_MGy) {
      refuse_unused("shots", "beside crystal.fading_A2_per_MGy",
                    {{"fading_A2_per_MGy", shots_.fading_A2_per_MGy}});
    }
    if (crystal.has_size() && find("offset_um") == nullptr && find("size_um") == nullptr) {
      require_in_beam(*sample_of(crystal, typical_.beam, typical_.scan),
                      exposes_again_ ? count_ : 1);
    }
  }
}

bool Variation::has_samples() const {
  return find("size_um") != nullptr || std::ranges::any_of(typical_.lattices, &Crystal::has_size);
}

const Key* Variation::find(std::string_view name) const {
  for (const Key& key : keys_) {
    if (key.form().name == name) {
      return &key;
    }
  }
  return nullptr;
}

const Key* Variation::setter_of(std::string_view name) const {
  const Key* own = find(name);
  const bool follows = name == "offset" && typical_.noise && typical_.noise->picked_offset;
  return own == nullptr && follows ? find("read_noise") : own;
}

bool Variation::varies(std::string_view name) const {
  const Key* key = setter_of(name);
  return key != nullptr && !key->is_fixed() && count_ > 1;
}

bool Variation::is_sweep() const {
  return typical_.scan && typical_.scan->resolved().width_deg != 0 && !shots_.orientation;
}

bool Variation::moves_detector() const {
  return find("distance_mm") != nullptr || find("beam_centre_shift_mm") != nullptr ||
         (!shots_.records.empty() && shots_.records[0].detector_shift_mm);
}

bool Variation::changes_energy() const {
  return shots_.spectrum || !shots_.records.empty() || find("energy_eV") != nullptr;
}

bool Variation::changes_cell() const {
  return !shots_.records.empty() || find("unit_cell") != nullptr;
}

double Variation::distance_mm(Vec3 shift_mm) const {
  return dot(detector_centre_mm_ + shift_mm, unit(typical_.beam.parameters().direction));
}

std::size_t Variation::structure_of(std::int64_t number) const {
  return static_cast<std::size_t>(Draws(*this, number).value("structure").value_or(0));
}

Shot Variation::draw(std::int64_t number, const Structure& structure) const {
  Draws draws(*this, number);
  Shot shot{beam_of(draws)};
  shot.lattices = lattices_of(draws, structure);
  shot.backgrounds = typical_.backgrounds;
  shot.scan = typical_.scan;
  shot.beamstop = typical_.beamstop;
  shot.noise = noise_of(number);
  shot.sampling = typical_.sampling;
  shot.detector_shift_mm = detector_shift_of(draws);
  shot.number = shots_.is_numbered ? std::optional(number) : std::nullopt;
  shot.structure = std::llround(draws.value("structure").value_or(0));
  shot.tables = typical_.tables;
  if (const std::optional<Numbers> factors = draws.all("background_scale")) {
    for (std::size_t i = 0; i < shot.backgrounds.size(); ++i) {
      shot.backgrounds[i].multiply((*factors)[i % factors->size()]);
    }
  }
  // The beam has taken its draw from the stream, and a fresh one gives the same again.
  scale_images(shot.backgrounds, Draws(*this, number).value("intensity").value_or(1));
  if (sets("spot_size_um")) {
    // Every background fills the beam, and so follows its photons.
    for (Background& background : shot.backgrounds) {
      if (!background.image || !typical_.beam.counts_photons) {
        background.multiply(widening_of(shot.beam.parameters()));
      }
    }
  }
  if (shot.scan && is_sweep()) {
    ScanParameters scan = shot.scan->parameters();
    scan.start_deg += static_cast<double>(number) * scan.width_deg;
    shot.scan = Scan(scan);
  }
  if (shot.beamstop) {
    BeamstopParameters beamstop = shot.beamstop->parameters();
    if (draws.vary(beamstop, beamstop_forms(), beamstop_prefix)) {
      shot.beamstop = Beamstop(beamstop);
    }
  }
  if (const std::optional<double> d_min_A = draws.value("d_min_A")) {
    shot.sampling.d_min_A = d_min_A;
  }
  return shot;
}

Beam Variation::beam_of(Draws& draws) const {
  BeamParameters beam = typical_.beam.parameters();
  if (shots_.spectrum) {
    beam.spectrum = shots_.spectrum(draws.stream("spectrum"), draws.number);
    beam.wavelengths_A = beam.weights = std::nullopt;
  }
  if (const std::optional<double> energy_eV = draws.value("energy_eV")) {
    centre_on(beam, *energy_eV);
  } else if (draws.record != nullptr) {
    centre_on(beam, draws.record->energy_eV);
  }
  if (draws.record != nullptr) {
    beam.direction = draws.record->direction;
  }
  draws.vary(beam, beam_forms());
  beam.fluence_per_m2 = beam.fluence_per_m2.value_or(0) * draws.value("intensity").value_or(1);
  if (sets("spot_size_um") && typical_.beam.counts_photons) {
    *beam.fluence_per_m2 /= widening_of(beam);
  }
  return typical_.beam.with(std::move(beam));
}

double Variation::widening_of(const BeamParameters& beam) const {
  const Pair<double> size = beam.spot_size_um.value_or(1);
  const Pair<double> typical = typical_.beam.parameters().spot_size_um.value_or(1);
  return size[0] * size[1] / (typical[0] * typical[1]);
}

std::optional<Noise> Variation::noise_of(std::int64_t number) const {
  if (!typical_.noise) {
    return std::nullopt;
  }
  NoiseParameters noise = typical_.noise->in_full();
  if (typical_.noise->picked_offset) {
    noise.offset.reset();
  }
  if (!Draws(*this, number).vary(noise, noise_forms())) {
    return typical_.noise;
  }
  // A shot that draws 0 for an error has no use for the keys that qualify it.
  const auto is_off = [&](std::string_view name, std::optional<double> value) {
    return sets(name) && value == 0.0;
  };
  if (is_off("dead_time_s", noise.dead_time_s)) {
    noise.paralysable = noise.rate_correction = std::nullopt;
  }
  if (is_off("correlated_calibration", noise.correlated_calibration)) {
    noise.correlated_calibration_px.reset();
  }
  if (is_off("hot_pixel_fraction", noise.hot_pixel_fraction)) {
    noise.hot_pixel_photons_per_s.reset();
  }
  if (is_off("calibration", noise.calibration) && !noise.correlated_calibration &&
      !noise.hot_pixel_fraction) {
    noise.calibration_seed.reset();
  }
  return typical_.noise->with(noise);
}

std::vector<Crystal> Variation::lattices_of(Draws& draws, const Structure& structure) const {
  const std::vector<Crystal>& typical = typical_.lattices;
  if (shots_.blank_fraction && draws.stream("blank").uniform() < *shots_.blank_fraction) {
    return {};
  }
  std::vector<std::optional<Mat3>> turns(typical.size());
  // The first shot of seed 0 has the crystals as they were given.
  if (draws.number != 0 || shots_.seed != 0) {
    for (const Body& body : renewed_) {
      const Mat3 turn = draws.stream("orientation").rotation();
      for (const std::size_t place : body.places) {
        turns[place] = turn;
      }
    }
  }
  const auto count = static_cast<std::size_t>(
      draws.value("lattices").value_or(static_cast<double>(typical.size())));
  std::vector<Crystal> lattices;
  lattices.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t place = i % typical.size();
    lattices.push_back(crystal_of(typical[place], turns[place], draws, structure));
  }
  return lattices;
}

/// `turn` comes before the shot's own orientation.
Crystal Variation::crystal_of(const Crystal& typical, std::optional<Mat3> turn, Draws& draws,
                              const Structure& structure) const {
  CrystalParameters crystal = typical.parameters();
  const Mat3 cell = typical.bare().cell();
  if (draws.record != nullptr) {
    crystal.unit_cell = unit_cell_of(draws.record->cell_A);
    take_estimates(crystal, *draws.record);
    turn = turned_rows(orientation_of(draws.record->cell_A), orientation_of(cell));
  }
  if (structures_ > 1 && structure.unit_cell) {
    crystal.unit_cell = structure.unit_cell;
  }
  draws.vary(crystal, crystal_forms());
  std::optional<Mat3> own = draws.value<Mat3>("orientation");
  if (own) {
    own = nearest_rotation("shots.orientation", *own);
  } else if (shots_.orientation) {
    own = draws.stream("orientation").rotation();
  }
  if (own || turn) {
    crystal.orientation = own.value_or(identity) * turn.value_or(identity);
  }
  if (const std::optional<Vec3> factors = draws.value<Vec3>("cell_scale")) {
    UnitCell scaled = crystal.unit_cell.value_or(unit_cell_of(cell));
    for (int edge = 0; edge < 3; ++edge) {
      scaled.begin()[edge] *= (*factors)[edge];
    }
    crystal.unit_cell = scaled;
  }
  crystal.b_factor_A2 += fading_A2_ * (static_cast<double>(draws.number) + 0.5);
  if (crystal.size_um && shots_.fading_A2_per_MGy) {
    crystal.fading_A2_per_MGy = shots_.fading_A2_per_MGy;
  }
  Crystal drawn = typical.with(std::move(crystal));
  drawn.history = {exposes_again_ ? draws.number : 0, fluences_so_far_, true};
  return drawn;
}

Vec3 Variation::detector_shift_of(Draws& draws) const {
  Vec3 shift = typical_.detector_shift_mm;
  if (draws.record != nullptr) {
    shift = shift + draws.record->detector_shift_mm.value_or(Vec3{});
  }
  if (const auto centre = draws.value<Pair<double>>("beam_centre_shift_mm")) {
    shift = shift - Vec3{(*centre)[0], (*centre)[1], 0}; // The beam stays.
  }
  if (const std::optional<double> wanted_mm = draws.value("distance_mm")) {
    shift = shift + (*wanted_mm - distance_mm(shift)) * unit(typical_.beam.parameters().direction);
  }
  return shift;
}

} // namespace exabragg::experiment
