// Made-up experiments for the continuous method.
#pragma once

#include "tests/cpp/shots.hpp"

namespace exabragg::test {

/// One reflection on one small panel.
struct SpotExperiment {
  Experiment experiment;
  Miller index;
};

/// Domains of 300 Å to 10 µm, a mosaic of up to 1°, a frame of up to 2°, any angle to 70°, and at
/// random a spectrum, divergence, a sample's size, a tilted or thick panel, and a spot at its edge.
SpotExperiment random_spot(unsigned seed);

} // namespace exabragg::test
