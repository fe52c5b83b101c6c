#pragma once

namespace exabragg {

/// The x below which a standard normal distribution has this share, which lies in (0, 1).
double normal_quantile(double share);

} // namespace exabragg
