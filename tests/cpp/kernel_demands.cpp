// This takes only sizes and constants from the headers. It must call nothing of theirs, since the
// rest of the program may have another number of lanes.
#undef EXABRAGG_LANES
#define EXABRAGG_LANES 32

#include "tests/cpp/kernel_demands.hpp"

#include "simtbx/refine/scratch.hpp"
#include "simtbx/render/continuous/integrated_spots.hpp"
#include "simtbx/render/discrete/every_term.hpp"
#include "simtbx/render/discrete/halos.hpp"
#include "simtbx/render/discrete/spots.hpp"
#include "simtbx/render/term_kind.hpp"

namespace exabragg::test {
namespace {

using namespace render;

template <class Terms> device::Demand demand_of() {
  return {device::lanes, Terms::registers, sizeof(typename ScratchOf<Terms>::Type)};
}

} // namespace

std::map<std::string, device::Demand> kernel_demands() {
  return {{"gauss", demand_of<Spots<Shape::gauss>>()},
          {"square", demand_of<Spots<Shape::square>>()},
          {"round", demand_of<Spots<Shape::round>>()},
          {"tophat", demand_of<Spots<Shape::tophat>>()},
          {"halos", demand_of<Halos>()},
          {"every term", demand_of<EveryTerm>()},
          {"integrated", demand_of<IntegratedSpots<float>>()},
          {"exact integrated", demand_of<IntegratedSpots<double>>()},
          {"refine", {device::lanes, device::most_registers, sizeof(refine::Scratch)}}};
}

} // namespace exabragg::test
