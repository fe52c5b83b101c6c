// Goes through the landings of a square's spots for the image's sum or, in a fit, for its adjoint.
// The lanes first divide a batch of spots, one each, and then make a row of those spots' landings.
// The order depends on the shot and the square alone.
#pragma once

#include "simtbx/spots/divider.hpp"
#include "simtbx/spots/patches.hpp"

namespace exabragg::spots {

/// Which division of a batch a landing belongs to, and which of its Gaussians it has.
struct LandingNumber {
  int division, spectrum, turn;
};

/// A run of a batch's landings, with one for each lane.
class LandingRow {
public:
  EXABRAGG_INLINE LandingRow(const DivisionScratch& scratch, int divisions)
      : scratch_(scratch), divisions_(divisions) {
    first_ = number(0);
  }

  /// The last row has fewer landings than lanes.
  [[nodiscard]] EXABRAGG_INLINE bool holds(const LandingNumber& number) const {
    return number.division < divisions_;
  }
  [[nodiscard]] EXABRAGG_INLINE bool empty() const { return !holds(first_); }
  EXABRAGG_INLINE void advance() { first_ = number(device::lanes); }

  [[nodiscard]] EXABRAGG_INLINE LandingNumber number(int lane) const {
    LandingNumber at{first_.division, first_.spectrum, first_.turn + lane};
    for (; holds(at); ++at.division) {
      const Division& division = scratch_.divisions[at.division];
      const std::int64_t left = std::int64_t{division.spectra - at.spectrum} * division.turns;
      if (at.turn < left) {
        return {at.division, at.spectrum + at.turn / division.turns, at.turn % division.turns};
      }
      at.spectrum = 0;
      at.turn -= static_cast<int>(left);
    }
    return at;
  }

private:
  const DivisionScratch& scratch_;
  int divisions_;
  LandingNumber first_{};
};

/// One lane's landing. It may have no patches.
struct Landed {
  int division, patches;
  physics::Landing<double> landing;

  EXABRAGG_INLINE void make(const Scene& scene, const DivisionScratch& scratch,
                            const LandingRow& row, int lane) {
    const LandingNumber number = row.number(lane);
    division = number.division;
    patches = 0;
    if (!row.holds(number)) {
      return;
    }
    const Pairing& pairing = scratch.pairing;
    const Division& divided = scratch.divisions[division];
    if (const SpectrumPart spectrum = spectrum_part(scene, divided, number.spectrum);
        spectrum.intensity > 0) {
      landing = landing_of(pairing, divided, divided.reflection(pairing), spectrum.k, spectrum,
                           turn_part(scene, pairing, divided, number.turn));
      if (landing.miss2 < reach_in_deviations * reach_in_deviations) {
        patches = divided.patches();
      }
    }
  }

  template <class Real>
  [[nodiscard]] EXABRAGG_INLINE StagedPatch<Real>
  patch(const Scene& scene, const DivisionScratch& scratch, int number) const {
    const Division& divided = scratch.divisions[division];
    return stage_patch<Real>(patch_of(scene, scratch.pairing, divided, landing, number),
                             landing.miss2, divided.sharpness);
  }
};

/// Divides the next batch of the candidates from `next` on, and gives the number of divisions.
EXABRAGG_INLINE int divide_batch(const Worker& worker, const ExposedPanel& exposed,
                                 const Square& square, const Reach& reach,
                                 const Candidates& candidates, const Reach::Pair& pair, int& next) {
  auto& scratch = worker.scratch<DivisionScratch>();
  const Blur& blur = exposed.scene.blurs[exposed.scene.lattices[pair.lattice].blur];
  const int first = next;
  int count = 0;
  int found = 0;
  next = candidates.count();
  worker.search(
      candidates.count() - first,
      [&](int i) { return first + i < next && reaches(reach, pair, candidates.index(first + i)); },
      [&](int i) {
        if (count + blur.part_count > DivisionScratch::batch) {
          next = physics::lesser(next, first + i);
          return;
        }
        if (worker.thread() == 0) {
          scratch.candidates[found] = first + i;
        }
        ++found;
        count += blur.part_count;
      });
  if (count == 0) {
    return 0;
  }
  worker.share(1, [&](int /*only*/) { set_pairing(scratch.pairing, exposed, square, pair); });
  worker.share(count, [&](int i) {
    const Miller index = candidates.index(scratch.candidates[i / blur.part_count]);
    const Blur::Part& part = blur.parts[i % blur.part_count];
    Division& division = scratch.divisions[i];
    division.spectra = division.turns = 0;
    if (const Interval k = reach.wavenumbers(pair, index, static_cast<float>(part.spread));
        !k.empty()) {
      Divider(exposed, scratch.pairing).divide(division, index, part, k);
    }
  });
  return count;
}

/// Calls use(row, landed) for each row of the landings of the spots that reach a square. All of a
/// worker's threads call it together.
template <class Use>
EXABRAGG_INLINE void for_each_landing_row(const Worker& worker, const ExposedPanel& exposed,
                                          const Square& square, const Use& use) {
  const auto& scratch = worker.scratch<DivisionScratch>();
  const auto any = [&](int count, const auto& test) {
    bool found = false;
    worker.search(count, test, [&](int /*candidate*/) { found = true; });
    return found;
  };
  const auto visit = [&](const Reach& reach, const Candidates& candidates,
                         const Reach::Pair& pair) {
    for (int next = 0; next < candidates.count();) {
      const int divisions = divide_batch(worker, exposed, square, reach, candidates, pair, next);
      for (LandingRow row(scratch, divisions); !row.empty(); row.advance()) {
        PerLane<Landed> landed;
        for (int l = 0; l < device::lanes_per_thread; ++l) {
          landed[l].make(exposed.scene, scratch, row, worker.lane(l));
        }
        use(row, landed);
      }
    }
    return exposed.scene.stopped_on_cpu();
  };
  any_pair(exposed, square, any, visit);
}

} // namespace exabragg::spots
