// Follows one photon through a sample. It shares no geometry and no quadrature with the kernels.
#pragma once

#include "simtbx/model/sample.hpp"

namespace exabragg::detail {

struct SamplePoint {
  Vec3 place_um;
  double weight; ///< Its mean over all draws is a factor on the resolved crystal's scale.
};

/// Three `uniform` numbers choose a point. The photon scatters there at this scan angle in
/// radians, leaves along `ray` with the wavenumber `k`, and belongs to a reflection of 1/d² =
/// `inverse_d2`. The beam must run along -z.
SamplePoint trace_in_sample(const Sample& sample, Vec3 uniform, double angle, Vec3 ray, double k,
                            double inverse_d2);

} // namespace exabragg::detail
