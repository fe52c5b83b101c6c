// The continuous method's spots, with a sink that also keeps each reflection's own photons.
#include "simtbx/render/continuous/shading.hpp"
#include "simtbx/render/tally/target.hpp"

namespace exabragg::render {
namespace {

struct TalliedScratch : SquareScratch<float> {
  /// Laid out as the square's sums, for one reflection.
  alignas(64) std::array<std::array<float, Square::pixels>, Blocks::groups> own;
};

/// Sums a reflection's spots for as long as their entries follow each other.
class ReflectionSink {
public:
  EXABRAGG_INLINE ReflectionSink(const Worker& worker, const List& list, const Tally& tally,
                                 const ExposedPanel& exposed, const PixelBox& box)
      : worker_(worker), list_(list), tally_(tally), exposed_(exposed), box_(box),
        square_(only_square_of(box)),
        own_(worker.scratch<TalliedScratch>().own[Blocks::group_of(worker)].data()) {}

  EXABRAGG_INLINE void enter(int entry) {
    const Spot& spot = list_.spot_of(list_.entries[entry]);
    const ReflectionName name{spot.name.lattice, spot.name.index,
                              spot.division.parts > 0 ? spot.projection.factors : SampleFactors{}};
    if (!name.is(held_)) {
      hand_in();
      held_ = name;
      touched_ = 0;
      auto& all = worker_.scratch<TalliedScratch>().own;
      worker_.share(Square::pixels, [&](int i) {
        for (int group = 0; group < Blocks::groups; ++group) {
          all[group][i] = 0;
        }
      });
    }
  }

  EXABRAGG_INLINE void touch(device::LaneBits blocks) { touched_ |= blocks; }
  EXABRAGG_INLINE void add(int place, float photons) const { own_[place] += photons; }

  EXABRAGG_CALLED void hand_in() const {
    if (!held_.exists()) {
      return;
    }
    worker_.barrier();
    const auto& all = worker_.scratch<TalliedScratch>().own;
    TallySink(worker_, tally_, exposed_, square_).add(held_, [&](const auto& visit) {
      for (int first = 0; first < Square::pixels; first += device::lanes) {
        if (!is_touched(first)) {
          continue;
        }
        Packet packet;
        packet.count = device::lanes;
        PerLane<float> photons;
        const unsigned block = Blocks::block_of(first) + Blocks::group_of(worker_);
        const int fast = square_.fast() + static_cast<int>(block % Blocks::across * Blocks::width);
        const int slow = square_.slow() + static_cast<int>(block / Blocks::across * Blocks::height);
        each_lane([&](int l) {
          const unsigned member = Blocks::member_of(worker_, l);
          packet.fast[l] = fast + static_cast<int>(member % Blocks::width);
          packet.slow[l] = slow + static_cast<int>(member / Blocks::width);
          float sum = 0;
          for (int group = 0; group < Blocks::groups; ++group) {
            sum += all[group][first + worker_.lane(l)];
          }
          const int inside = static_cast<int>(packet.fast[l] < box_.fast_end) &
                             static_cast<int>(packet.slow[l] < box_.slow_end);
          photons[l] = inside != 0 ? sum : 0;
        });
        hide_shadowed(worker_, exposed_, packet, photons);
        visit(packet, photons);
      }
    });
  }

private:
  /// Whether any thread has added to the row of lanes that starts at this place.
  [[nodiscard]] EXABRAGG_INLINE bool is_touched(int first) const {
    constexpr device::LaneBits row = (1U << Blocks::groups) - 1;
    return worker_.join_bits((touched_ >> Blocks::block_of(first) & row) != 0 ? 1 : 0) != 0;
  }

  const Worker& worker_;
  const List& list_;
  const Tally& tally_;
  const ExposedPanel& exposed_;
  PixelBox box_; ///< The square's pixels that lie on the panel.
  Square square_{};
  float* own_;
  ReflectionName held_;
  device::LaneBits touched_ = 0; ///< The blocks in which this thread has added to it.
};

EXABRAGG_CALLED bool shade_and_tally(const Worker& worker, const List& list, Slice entries,
                                     Square square, ReflectionSink sink) {
  const bool lit = shade_square_into<float>(worker, list, entries, square, sink);
  sink.hand_in();
  return lit;
}

class TalliedSpots : public IntegratedSpots<float> {
public:
  static constexpr int registers = 96;

  using Scratch = TalliedScratch;

  EXABRAGG_INLINE TalliedSpots(Worker& worker, const List& list) : IntegratedSpots(worker, list) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the kernel knows the type.
  EXABRAGG_INLINE void enter(const Tile& tile, Slice entries) {
    IntegratedSpots::enter(tile, entries);
    box_ = tile.box;
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): likewise.
  [[nodiscard]] EXABRAGG_INLINE bool is_dark() const {
    return !has_image_ || IntegratedSpots::is_dark();
  }

  EXABRAGG_INLINE void add(const ExposedPanel& exposed, const Packet& packet,
                           PerLane<double>& photons, const Tallied& target) {
    has_image_ = !target.image.empty();
    add_shaded(exposed, packet, photons,
               [&](const Worker& worker, const List& list, Slice entries, Square square) {
                 return shade_and_tally(worker, list, entries, square,
                                        {worker, list, target.tally, exposed, box_});
               });
  }

private:
  PixelBox box_{};
  bool has_image_ = true; ///< Without one, a tile's first packet does all of its work.
};

} // namespace

void tally_integrated_spots(const Work& work, std::span<float> image, Queue*& queue) {
  if (!work.plan.blurs.empty()) {
    const Tally& tally = *work.tally;
    launch_listed<TalliedSpots>(work, tally.pixels, tally.pixel_count, queue++,
                                Tallied{image, tally});
  }
}

} // namespace exabragg::render
