// Turns described shots into the kernel's, on one detector and with one set of amplitudes. It picks
// the method and the numbers of samples, and warns once of each kind of slip or coarse sampling.
#pragma once

#include "simtbx/model/experiment/shot.hpp"
#include "simtbx/model/experiment/structure.hpp"
#include "simtbx/model/fallback.hpp"

#include <atomic>
#include <mutex>
#include <set>

namespace exabragg::experiment {

/// A shot with a method and each number of samples that this needs, in both of its forms.
struct Settled {
  Shot described;
  exabragg::Shot resolved;
};

/// Any thread may call it. Wrong shots throw InputError.
class Resolver {
public:
  Resolver(Detector detector, Structure structure)
      : detector_(std::move(detector)), structure_(std::move(structure)),
        contents_(std::make_shared<const Contents>(structure_.contents)) {}

  /// What a Simulator renders. Random lattices that would coincide are turned apart.
  [[nodiscard]] exabragg::Shot resolve(Shot shot) const;

  /// The steps of resolve(), apart from that turning.
  void check(const Shot& shot) const;
  [[nodiscard]] Settled settle(Shot shot) const;

  [[nodiscard]] const Detector& detector() const { return detector_; }
  [[nodiscard]] const Structure& structure() const { return structure_; }
  /// A few Miller indices, among which a cell near the structure's has its least spacing.
  [[nodiscard]] std::span<const Vec3> outermost_indices() const;

private:
  [[nodiscard]] Settled sampled(Shot shot, detail::Picking picking) const;
  [[nodiscard]] bool is_new(std::string_view warning) const;

  Detector detector_;
  Structure structure_;
  std::shared_ptr<const Contents> contents_;
  mutable std::mutex mutex_;
  mutable std::set<std::string_view> warned_;
  mutable std::atomic<std::uint64_t> last_checked_ = 0;
  mutable std::optional<std::vector<Vec3>> outermost_;
};

} // namespace exabragg::experiment
