#include "simtbx/render/continuous/square_sum.hpp"

#ifndef EXABRAGG_HAS_VENDOR
namespace exabragg::render {
template void sum_square<float>(const Worker&, const ExposedPanel&, const Square&);
template void sum_square<double>(const Worker&, const ExposedPanel&, const Square&);
} // namespace exabragg::render
#endif
