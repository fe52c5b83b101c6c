#include "rectangle.hpp"

#include "simtbx/render/kernel.hpp"

namespace exabragg::render {
template void accumulate(const Work&, const Rectangle&, std::span<float>);
template void accumulate(const Work&, const Rectangle&, std::span<double>);
} // namespace exabragg::render

template struct exabragg::response::Launches<Rectangle>;
