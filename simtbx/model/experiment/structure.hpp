// Amplitudes, with what is known of the crystal that they belong to.
#pragma once

#include "simtbx/model/experiment/cell.hpp"
#include "simtbx/model/experiment/contents.hpp"
#include "simtbx/model/structure_factors.hpp"

#include <memory>
#include <optional>

namespace exabragg::experiment {

struct Structure {
  std::shared_ptr<const StructureFactors> amplitudes{}; ///< Null for background alone.
  std::optional<UnitCell> unit_cell{};
  /// Why measured amplitudes could not be put on the absolute scale, which an image needs.
  std::optional<std::string> unscaled{};
  Contents contents{}; ///< An average protein crystal, unless a model says otherwise.
};

} // namespace exabragg::experiment
