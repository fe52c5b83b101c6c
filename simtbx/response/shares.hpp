// The share of a pixel's signal that goes to each neighbour: the point-spread function's integral
// over that neighbour, for a source at the pixel's centre. The shapes are nanoBragg's.
#pragma once

#include "simtbx/response/spread.hpp"

namespace exabragg::response {

/// The shares at distances from 0 to the radius, as [along slow, along fast].
std::vector<float> quadrant_of(const PointSpread& spread);
/// The table for Spread::shares.
std::vector<Shares> shares_of(const PointSpread& spread);

} // namespace exabragg::response
