// The steps in making a list that do not depend on the policy. A thread looks up one entry, then a
// thread divides one spot, and then a thread makes one landing, with its patches.
#include "simtbx/device/items.hpp"
#include "simtbx/model/search.hpp"
#include "simtbx/spots/builder.hpp"
#include "simtbx/spots/divider.hpp"
#include "simtbx/spots/patches.hpp"
#include "simtbx/spots/rocking_spot.hpp"

namespace exabragg::spots {
namespace {

/// The first entry to name a spot adds it to the list, and the others find it in a hash table.
struct LookUp {
  static constexpr int registers = 64;

  Scene scene;
  List list;
  int band_bits;

  /// A list without room for all its entries is made again.
  [[nodiscard]] EXABRAGG_INLINE std::int64_t count() const {
    const std::int64_t entries = list.counts->entries.members();
    return entries <= std::ssize(list.entries) ? entries : 0;
  }

  EXABRAGG_INLINE void operator()(std::int64_t number) const {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    constexpr std::uint32_t patience = 8;
    if (scene.is_stopped()) { // The search may have left entries unwritten.
      return;
    }
    Entry& entry = list.entries[number];
    const std::uint64_t key = key_of(entry.name);
    const auto size = static_cast<std::uint32_t>(list.slots.size());
    const std::int64_t room = std::ssize(list.spots);
    const std::uint64_t mixed = key * golden_ratio;
    auto place =
        static_cast<std::uint32_t>(((mixed ^ mixed >> 32) * golden_ratio >> 32) * size >> 32);
    std::uint64_t held = 0;
    for (std::uint32_t probe = 1;; ++probe, place = place + 1 == size ? 0 : place + 1) {
      std::uint64_t& word = list.slots[place].key;
      held = device::shared_value(word);
      held = held == 0 ? Kokkos::atomic_compare_exchange(&word, held, key) : held;
      // The table has two slots for each spot, so if it fills, the list is made again.
      if (held == 0 || held == key || probe == size ||
          (probe % patience == 0 && device::shared_value(list.counts->spots) > room)) {
        break;
      }
    }
    entry.slot = static_cast<int>(place);
    if (held == 0) {
      const std::int64_t spot = Kokkos::atomic_fetch_add(&list.counts->spots, std::int64_t{1});
      if (spot < room) {
        list.slots[place].spot = static_cast<int>(spot);
        list.spots[spot].name = entry.name;
      }
    }
  }

private:
  /// An orientation belongs to one lattice and shot, and a shot's bands follow each other.
  [[nodiscard]] EXABRAGG_INLINE std::uint64_t key_of(const SpotName& name) const {
    std::uint64_t key = name.orientation;
    key = (key << band_bits) + (name.band & ((1 << band_bits) - 1));
    key = key * scene.panels.size() + name.panel;
    key = key * scene.amplitudes.rows.size() + scene.amplitudes.box.position(name.index);
    return key * Blur::most_parts + name.part + 1;
  }
};

struct Divide {
  static constexpr int registers = 255;

  Scene scene;
  List list;

  /// A list without room for all its spots is made again.
  [[nodiscard]] EXABRAGG_INLINE std::int64_t count() const {
    return list.counts->spots <= std::ssize(list.spots) ? list.counts->spots : 0;
  }

  EXABRAGG_INLINE void operator()(std::int64_t number) const {
    Spot& spot = list.spots[number];
    const SpotName name = spot.name;
    const ExposedPanel exposed{scene, scene.exposures[name.shot], scene.panels[name.panel]};
    const Pairing pairing = pairing_of(exposed, name.lattice, name.band, name.orientation);
    const Lattice& lattice = scene.lattices[name.lattice];
    const Blur& blur = scene.blurs[lattice.blur];
    const Blur::Part& part = blur.parts[name.part];
    const Sphere sphere(exposed, lattice, name.band, name.orientation);
    Division division{};
    if (const Interval k = sphere.meeting(name.index, static_cast<float>(part.spread)).k;
        !k.empty() && !scene.stopped_on_cpu()) {
      Divider(exposed, pairing)
          .divide(division, name.index, part, k, blur.specimen < 0 ? nullptr : &spot.projection);
    }
    division.parts = division.spectra > 0 && division.turns > 0 ? division.parts : 0;
    if (const Timing& timing = exposed.exposure.timing;
        (timing.flickers || timing.dead.share > 0) && division.spectra > 0 && division.turns > 0) {
      RockingSpot::follow(exposed, pairing, division, spot.transit);
    }
    spot.division = division;
    spot.sharpness = division.sharpness;
    spot.patches = {};
    // One spot beyond this is already more than a list may hold.
    constexpr std::int64_t most = std::int64_t{1} << 30;
    const std::int64_t landings =
        physics::lesser(std::int64_t{division.spectra} * division.turns, +most);
    if (landings > 0) {
      const std::int64_t patches = physics::lesser(landings * division.patches(), +most);
      const std::int64_t first = Kokkos::atomic_fetch_add(&list.counts->patches, patches);
      spot.patches = {static_cast<int>(first), static_cast<int>(patches)};
      if (division.parts > 0) {
        spot.projection.first_part = static_cast<int>(
            Kokkos::atomic_fetch_add(&list.counts->parts, std::int64_t{division.parts}));
      }
      const RunCount before{
          Kokkos::atomic_fetch_add(&list.counts->landings.word, RunCount::one_run(landings))};
      if (before.runs() < std::ssize(list.first_landings)) {
        list.first_landings[before.runs()] = {static_cast<int>(before.members()),
                                              static_cast<int>(number)};
      }
    }
  }
};

template <class Real> struct Land {
  static constexpr int registers = 255; ///< With fewer, a GPU spills more than it writes.

  Scene scene;
  List list;
  RunCount landings;
  device::Queue* queue;
  device::Queue start;

  [[nodiscard]] EXABRAGG_INLINE std::int64_t count() const { return landings.members(); }

  EXABRAGG_INLINE void operator()(std::int64_t place) const {
    if (place == 0) {
      *queue = start;
    }
    if (scene.stopped_on_cpu()) {
      return;
    }
    const FirstLanding first =
        list.first_landings[last_where<8>(static_cast<int>(landings.runs()), [&](int run) {
          return list.first_landings[run].landing <= static_cast<int>(place);
        })];
    const Spot& spot = list.spots[first.spot];
    const Division& division = spot.division;
    const int number = static_cast<int>(place) - first.landing;
    const int count = division.patches();
    ListedPatch<Real>* patches = list.patches<Real>() + spot.patches.first + number * count;

    const SpectrumPart spectrum = spectrum_part(scene, division, number / division.turns);
    if (spectrum.intensity > 0) {
      const SpotName& name = spot.name;
      const Pairing pairing =
          pairing_of({scene, scene.exposures[name.shot], scene.panels[name.panel]}, name.lattice,
                     name.band, name.orientation);
      const Patches<double> made(scene, pairing, division, scatterer_of(pairing, division),
                                 spectrum, spectrum.k, number % division.turns);
      if (made.count() > 0) {
        const Slice parts{division.parts > 0 ? spot.projection.first_part : 0, division.parts};
        const Sharpness sharpness = spot.sharpness;
        for (int i = 0; i < made.count(); ++i) {
          write(patches, parts, sharpness, made[i], made.miss2());
        }
        return;
      }
    }
    for (int i = 0; i < count; ++i) {
      patches[i] = ListedPatch<Real>::none();
    }
  }

private:
  /// Writes the patches that the spot has for one of a point's, and moves `next` past them.
  EXABRAGG_INLINE void write(ListedPatch<Real>*& next, Slice parts, Sharpness sharpness,
                             const physics::Patch<double>& patch, double miss2) const {
    if (parts.count == 0) {
      *next++ = outlined<Real>(patch, miss2, sharpness);
    }
    for (int i = parts.first; i < parts.end(); ++i) {
      const ProjectedPart part = list.parts[i];
      *next++ = part.mass > 0 ? outlined<Real>(convolved(patch, part), miss2, sharpness)
                              : ListedPatch<Real>::none();
    }
  }
};

template <class Real>
void launch_land(const Order& order, const List& list, const Counts& counts, device::Queue start) {
  device::launch_items<Land<Real>::registers>(
      "exabragg::land spots", &list.counts->landings_taken,
      Land<Real>{order.scene, list, counts.landings, order.queue, start});
}

} // namespace

void divide_spots(const Scene& scene, const List& list, int band_bits) {
  device::launch_items<LookUp::registers>("exabragg::look up spots", &list.counts->entries_taken,
                                          LookUp{scene, list, band_bits});
  device::launch_items<Divide::registers>("exabragg::divide spots", &list.counts->spots_taken,
                                          Divide{scene, list});
}

void land_spots(const Order& order, const List& list, const Counts& counts, device::Queue start) {
  if (order.exact) {
    launch_land<double>(order, list, counts, start);
  } else {
    launch_land<float>(order, list, counts, start);
  }
}

} // namespace exabragg::spots
