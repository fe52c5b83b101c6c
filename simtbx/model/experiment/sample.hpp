// The sample of a crystal that has a size, from the parts of a shot.
#pragma once

#include "simtbx/model/experiment/background.hpp"
#include "simtbx/model/experiment/crystal.hpp"
#include "simtbx/model/experiment/scan.hpp"
#include "simtbx/model/sample.hpp"

namespace exabragg::experiment {

SizedBody body_of(const CrystalParameters& parameters);

/// Refuses keys that need a size and lack it, and a drop that cannot hold its crystal.
void check_sample(const CrystalParameters& parameters);

/// The crystal must have a size. Throws InputError, also if the beam misses a crystal that it may
/// not miss.
std::shared_ptr<const Sample> sample_of(const Crystal& crystal, const Beam& beam,
                                        const std::optional<Scan>& scan);

/// Refuses a beam that misses the crystal in all of so many frames.
void require_in_beam(const Sample& sample, std::int64_t frames);

/// Gives the kernel's form of a crystal its sample, and the scale of its lit part.
void place_in_beam(exabragg::Crystal& resolved, std::shared_ptr<const Sample> sample,
                   Method method);

/// Adds those of the crystal's drop, and its own if it gives one.
void add_backgrounds(std::vector<Background>& backgrounds, const Crystal& crystal,
                     const Sample& sample, double energy_eV);

} // namespace exabragg::experiment
