#include "simtbx/response/kernel.hpp"

namespace exabragg::response {
template struct Launches<FullDetector::Indexing>;
} // namespace exabragg::response
