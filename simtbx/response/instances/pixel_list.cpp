#include "simtbx/response/kernel.hpp"

namespace exabragg::response {
template struct Launches<PixelList::Indexing>;
} // namespace exabragg::response
