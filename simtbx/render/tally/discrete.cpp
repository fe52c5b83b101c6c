// The discrete method's spots, with a sink that also keeps each reflection's own photons.
#include "simtbx/render/tally/target.hpp"

namespace exabragg::render {
namespace {

template <Shape shape> class TalliedSpots : public Spots<shape> {
public:
  EXABRAGG_INLINE explicit TalliedSpots(Worker& worker) : Spots<shape>(worker), worker_(worker) {}

  /// Most packets meet one reflection, so its photons are kept until another has any.
  EXABRAGG_INLINE void add(const ExposedPanel& exposed, const Packet& packet,
                           PerLane<double>& photons, const Tallied& target) {
    ReflectionName held;
    PerLane<double> own{};
    const auto hand_in = [&] {
      if (held.exists()) {
        PerLane<float> rounded;
        each_lane([&](int l) { rounded[l] = static_cast<float>(own[l]); });
        TallySink(worker_, target.tally, exposed,
                  spots::Square::holding(packet.fast[0], packet.slow[0]))
            .add(held, [&](const auto& visit) { visit(packet, rounded); });
      }
      own = {};
    };
    traverse<Spots<shape>>(worker_, exposed, packet, [&](const Encounter& encounter) {
      const PerLane<double> added = this->photons_of(encounter);
      each_lane([&](int l) { photons[l] += added[l]; });
      const ReflectionName name{
          static_cast<int>(&encounter.lattice - exposed.scene.lattices.data()), encounter.index};
      if (!name.is(held)) {
        if (!worker_.any([&](int l) { return added[l] != 0; })) {
          return;
        }
        hand_in();
        held = name;
      }
      each_lane([&](int l) { own[l] += added[l]; });
    });
    hand_in();
  }

private:
  Worker& worker_;
};

template <Shape shape> void launch(const Work& work, const Tallied& target, Queue*& queue) {
  if (std::ranges::any_of(work.plan.lattices, Spots<shape>::apply_to)) {
    launch_terms<TalliedSpots<shape>>(work, target.tally.pixels, queue++, target);
  }
}

} // namespace

void tally_sampled_spots(const Work& work, std::span<float> image, Queue*& queue) {
  const Tallied target{image, *work.tally};
  launch<Shape::gauss>(work, target, queue);
  launch<Shape::square>(work, target, queue);
  launch<Shape::round>(work, target, queue);
  launch<Shape::tophat>(work, target, queue);
}

} // namespace exabragg::render
