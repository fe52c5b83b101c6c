#include "simtbx/render/continuous/shading.hpp"

#ifndef EXABRAGG_HAS_VENDOR
namespace exabragg::render {
template bool shade_square<double>(const Worker&, const List&, Slice, Square);
} // namespace exabragg::render
#endif
