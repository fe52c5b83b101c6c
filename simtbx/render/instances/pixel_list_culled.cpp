#include "simtbx/render/kernel.hpp"

namespace exabragg::render {
template void accumulate(const Work&, const PixelList::Indexing&, std::span<float>);
} // namespace exabragg::render
