// What the kernel adds to where it also keeps a tally.
#pragma once

#include "simtbx/render/kernel.hpp"
#include "simtbx/render/tally/sink.hpp"

namespace exabragg::render {

struct Tallied {
  std::span<float> image; ///< It may be empty.
  Tally tally;

  template <class Terms>
  friend EXABRAGG_INLINE void serve(const Tallied& target, const Worker& worker, Terms& terms,
                                    const ExposedPanel& exposed, const Packet& packet,
                                    const PerLane<std::int64_t>& slot) {
    PerLane<double> photons{};
    terms.add(exposed, packet, photons, target);
    if (!target.image.empty()) {
      add_packet(target.image, worker, packet, slot, photons);
    }
  }
};

} // namespace exabragg::render
