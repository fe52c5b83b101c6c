// Stills, or the frames of a sweep. With the same arguments, Python and a job file give the same
// shots.
#pragma once

#include "simtbx/model/experiment/labels.hpp"

namespace exabragg::experiment {

/// Any thread may call it. Wrong input throws InputError, and a wrong number std::out_of_range.
class Series {
public:
  Series(const Detector& detector, const Structure& structure, Shot typical, Shots shots)
      : Series(detector, std::span(&structure, 1), std::move(typical), std::move(shots)) {}
  /// Each shot chooses one of the structures.
  Series(const Detector& detector, std::span<const Structure> structures, Shot typical, Shots shots)
      : variation_(std::move(typical), std::move(shots), detector, structures.size()) {
    detail::require_count("structures", structures.size(), 1, most_shots);
    for (const Structure& structure : structures) {
      resolvers_.push_back(std::make_shared<Resolver>(detector, structure));
    }
  }

  [[nodiscard]] std::int64_t size() const { return variation_.count(); }
  /// What a Simulator with the amplitudes of structure_of(number) renders.
  [[nodiscard]] exabragg::Shot shot(std::int64_t number) const { return settled(number).resolved; }
  [[nodiscard]] std::size_t structure_of(std::int64_t number) const {
    return variation_.structure_of(number);
  }
  [[nodiscard]] Settled settled(std::int64_t number) const {
    return draw_settled(variation_, number, *resolvers_[structure_of(number)]);
  }
  [[nodiscard]] Labels labels(std::int64_t number) const {
    Labels labels;
    labels.add(settled(number).described, variation_, *resolvers_[structure_of(number)]);
    return labels;
  }

  /// For a caller who loads structures on demand. `resolver` is that of the shot's own.
  static Settled draw_settled(const Variation& variation, std::int64_t number,
                              const Resolver& resolver) {
    Shot shot = variation.draw(number, resolver.structure());
    resolver.check(shot);
    return resolver.settle(std::move(shot));
  }

private:
  Variation variation_;
  std::vector<std::shared_ptr<const Resolver>> resolvers_;
};

} // namespace exabragg::experiment
