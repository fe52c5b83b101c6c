// The steps in making a list that do not depend on the policy. A thread divides one spot, and then
// a thread makes one landing, with its patches.
#include "simtbx/device/items.hpp"
#include "simtbx/model/search.hpp"
#include "simtbx/spots/builder.hpp"
#include "simtbx/spots/divider.hpp"
#include "simtbx/spots/patches.hpp"

namespace exabragg::spots {
namespace {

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
    const Blur::Part& part = scene.blurs[lattice.blur].parts[name.part];
    const Sphere sphere(exposed, lattice, name.band, name.orientation);
    Division division{};
    if (const Interval k = sphere.meeting(name.index, static_cast<float>(part.spread)).k;
        !k.empty() && !scene.stopped_on_cpu()) {
      Divider(exposed, pairing).divide(division, name.index, part, k);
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
  static constexpr int registers = 168;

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
        list.first_landings[last_where(static_cast<int>(landings.runs()), [&](int i) {
          return list.first_landings[i].landing <= place;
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
        for (int i = 0; i < count; ++i) {
          patches[i] = outlined<Real>(made[i], made.miss2(), division.sharpness);
        }
        return;
      }
    }
    for (int i = 0; i < count; ++i) {
      patches[i].leave_out();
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

void divide_spots(const Scene& scene, const List& list) {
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
